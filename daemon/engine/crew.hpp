#pragma once

#include "daemon/engine/effects.hpp"
#include "sched/core_scaler.hpp"

namespace braid::engine {

/// Which workers are awake, and which lanes each holds. Under the engine's lock.
///
/// A lane changes hands in two steps, each taken by a worker between two of its own steps, when it has no
/// claim open: the old holder lets go, then the new one takes it.
class Crew {
public:
    Crew(sched::CoreScaler scaler, std::size_t lanes, Effects& effects);

    /// A worker begins a step, having spent `busy` on useful work since the last. Updates `held` if need be.
    void check_in(std::size_t worker, Duration busy, std::vector<LaneIndex>& held);
    [[nodiscard]] bool must_check_in(std::size_t worker) const { return workers_[worker].reassigned; }
    void fall_asleep(std::size_t worker) { workers_[worker].asleep = true; }

    void wake_for(LaneIndex lane) { wake(scaler_.worker_of(lane)); }
    /// Makes sure that a worker with lanes is awake.
    void wake_any();
    [[nodiscard]] std::size_t awake() const;

    void set_range(sched::CoreRange range);
    /// Now and then, works out each lane's load from its traffic and scales accordingly.
    void advance(std::span<const PortStatus> lanes, Instant now);

    [[nodiscard]] const sched::CoreScaler& scaler() const { return scaler_; }
    [[nodiscard]] Duration busy_time(std::size_t worker) const { return workers_[worker].busy; }
    [[nodiscard]] std::uint64_t lane_moves() const { return lane_moves_; }

private:
    struct Member {
        bool asleep = false;
        bool reassigned = true;
        bool has_lanes = false;
        Duration busy{};
        Duration busy_when_sampled{};
    };

    struct Post {
        std::optional<std::size_t> holder;
        double work_when_sampled = 0;
    };

    void wake(std::size_t worker);
    void reassign();

    sched::CoreScaler scaler_;
    Effects& effects_;
    std::vector<Member> workers_;
    std::vector<Post> posts_;
    Instant sampled_at_{};
    std::uint64_t lane_moves_ = 0;
};

}  // namespace braid::engine
