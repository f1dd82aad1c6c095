#pragma once

#include <memory>
#include <set>

#include "collectives/coflow.hpp"
#include "collectives/fans.hpp"
#include "collectives/mesh.hpp"
#include "collectives/work.hpp"

namespace braid::collectives {

enum class Progress : std::uint8_t { waiting, more_to_do, finished };

/// Carries out one collective. It tells every rank what was called, and finishes only once all have said
/// the same, so no mismatch goes unseen, and no piece is used before its sender's call has been checked.
class Collective {
public:
    /// Only plans, so any thread may.
    Collective(Request request, Place place, Pipeline pipeline, Patience patience,
               std::shared_ptr<Work> work);

    /// Takes its place as the group's `number`th, behind `before` if that is still open.
    void line_up(const Mesh& mesh, Fans& fans, std::uint64_t number, const Collective* before);

    /// Does a bounded amount of work. Throws RankLost or ipc::Failure.
    Progress advance(Mesh& mesh, Fans& fans);
    /// Sends the first pieces once `before` has only to receive, so that the wire is not idle between the
    /// two. True if there is more to do at once.
    bool start_behind(const Collective& before, Mesh& mesh);
    /// Throws Stalled.
    void check_patience(const Mesh& mesh, Clock::time_point now) const;

    [[nodiscard]] Work& work() const { return *work_; }

private:
    [[nodiscard]] Call call_for(Rank rank) const;
    [[nodiscard]] std::string title() const;

    [[nodiscard]] bool has_sent_all() const { return untold_.empty() && next_step_ >= sending_steps_; }
    [[nodiscard]] bool is_independent_of(const Step& step) const;
    void tell_call(Mesh& mesh);
    bool hear_call(Mesh& mesh, Rank rank);

    void follow_root(Way way);
    bool find_way(Fans& fans);
    [[nodiscard]] Link& pieces_link(Peer& peer) const { return fan_ != nullptr ? *fan_ : peer.ordered; }

    bool try_step(Mesh& mesh, const Step& step);
    bool find_operands(Mesh& mesh, const Step& step);
    bool find_results(Mesh& mesh, const Step& step);
    bool wait_for(Rank rank, bool in_vain);

    Request request_;
    Schedule schedule_;
    Coflow coflow_;
    Patience patience_;
    std::shared_ptr<Work> work_;

    bool begun_ = false;
    std::set<Rank> untold_;
    std::set<Rank> unheard_;
    std::size_t next_step_ = 0;
    std::size_t sending_steps_ = 0;  ///< Up to the last that sends.
    Rank awaited_ = nobody;

    Way way_ = Way::mesh;  ///< A broadcast's root may choose a fan, and says so with its call.
    Link* fan_ =
        nullptr;  ///< Stands in for the root's stream to its successor, and the others' from the root.

    // The present step's.
    std::vector<const std::byte*> operands_;
    std::vector<std::byte*> results_;
};

}  // namespace braid::collectives
