#pragma once

#include <memory>

#include "collectives/aggregator/aggregation.hpp"
#include "collectives/coflow.hpp"
#include "collectives/fans.hpp"
#include "collectives/mesh.hpp"
#include "collectives/steering.hpp"
#include "collectives/stepper.hpp"
#include "collectives/survey.hpp"
#include "collectives/work.hpp"

namespace braid::collectives {

/// What a group's collectives share. Belongs to whoever runs the engine.
struct Context {
    Context(Mesh joined, Outlook& outlook) : mesh(std::move(joined)), steering(mesh, outlook) {}

    Mesh mesh;
    Fans fans{mesh};
    Steering steering;
    aggregator::Uplink uplink;
    Coflow last_coflow;
};

/// Carries out one collective. It tells every rank what was called, and finishes only once all have said
/// the same, so no mismatch goes unseen, and no piece is used before its sender's call has been checked.
///
/// It is planned only once the one before it has heard all calls, which is what lets ranks change plans in
/// step.
class Collective {
public:
    Collective(Request request, Patience patience, std::shared_ptr<Work> work)
        : request_(std::move(request)), patience_(patience), work_(std::move(work)) {}

    /// Takes its place as the group's `number`th.
    void line_up(std::uint64_t number, bool behind_another);

    /// Does a bounded amount of work. Throws RankLost or ipc::Failure.
    Progress advance(Context& context);
    /// Sends the first pieces once `before` has only to receive, so that the wire is not idle between the
    /// two. True if there is more to do at once.
    bool start_behind(const Collective& before, Context& context);
    /// Throws Stalled.
    void check_patience(const Mesh& mesh, Clock::time_point now) const;

    /// It then takes a few hops, and needs nothing but the mesh's ordered streams.
    [[nodiscard]] bool is_small(const Mesh& mesh) const;
    [[nodiscard]] Work& work() const { return *work_; }

private:
    enum class Phase : std::uint8_t { unplanned, surveying, aggregating, stepping };

    void send_call_with_first_piece(Mesh& mesh);
    void call_the_roll(Context& context);
    void prepare(Context& context);
    void plan(Context& context);
    void adopt(Schedule schedule, Context& context);
    Progress survey(Context& context);
    void write_rates(const Topology& measured) const;
    Progress aggregate(Context& context);
    void finish_without_aggregator(Context& context, const aggregator::Aggregation::Outcome& outcome);

    void take_way(Way way, const Mesh& mesh);
    bool find_way(Fans& fans);
    Progress take_steps(Context& context);
    [[nodiscard]] bool writes_to(std::span<const std::byte> bytes) const;

    Request request_;
    Patience patience_;
    std::shared_ptr<Work> work_;
    std::uint64_t number_ = 0;
    bool behind_another_ = false;

    Phase phase_ = Phase::unplanned;
    std::optional<Task> task_;
    bool begun_ = false;
    RollCall roll_;
    RollCall::Remarks remarks_;
    Rank awaited_ = nobody;
    Way way_ = Way::mesh;  ///< A broadcast's root may choose a fan, and says so with its call.

    std::unique_ptr<Survey> survey_;
    std::unique_ptr<aggregator::Aggregation> aggregation_;
    Stepper stepper_;
};

}  // namespace braid::collectives
