// How many workers run, and which lanes each has.
#pragma once

#include <span>
#include <vector>

#include "sched/rules.hpp"

namespace braid::sched {

inline constexpr int any_node = -1;

/// Above this share of useful work, a worker is what limits its lanes.
inline constexpr double saturated_load = 0.8;

struct LaneLoad {
    double load = 0;  ///< As a share of one core.
    int node = any_node;
    bool in_use = true;  ///< One that has no port stays with the first worker, and calls for no other.
};

/// A worker for each lane: heaviest lane first, to the least loaded worker on its NUMA node, or on any node
/// if its own has none. `worker_nodes` has an entry for each active worker.
std::vector<std::size_t> assign_lanes(std::span<const LaneLoad> lanes, std::span<const int> worker_nodes);

/// Adds workers within tens of milliseconds, and parks them only after seconds, so that the pauses between
/// training steps change nothing. If parking proves premature, it waits twice as long next time.
class CoreScaler {
public:
    /// `worker_nodes` has an entry for each worker there could be.
    CoreScaler(CoreRange range, std::vector<LaneLoad> lanes, std::vector<int> worker_nodes);

    /// Each is true if the assignment has changed. `lane_loads` are over the time since the last call.
    bool set_range(CoreRange range);
    bool set_lane(std::size_t lane, bool in_use, int node);
    bool observe(std::span<const double> lane_loads, Instant now);

    [[nodiscard]] CoreRange range() const { return range_; }
    [[nodiscard]] const LaneLoad& lane(std::size_t index) const { return lanes_[index]; }
    [[nodiscard]] std::size_t active() const { return active_; }
    [[nodiscard]] std::size_t worker_of(std::size_t lane) const { return assignment_[lane]; }
    [[nodiscard]] double load_of(std::size_t worker) const;

private:
    [[nodiscard]] std::vector<std::size_t> plan(std::size_t workers) const;
    [[nodiscard]] std::size_t within_range(std::size_t workers) const;
    bool adopt(std::size_t workers);
    bool relieve(Instant now);
    bool park(Instant now);

    CoreRange range_;
    std::vector<LaneLoad> lanes_;
    std::vector<int> worker_nodes_;
    std::size_t active_ = 0;
    std::vector<std::size_t> assignment_;

    Instant observed_at_{};
    Duration saturated_for_{};
    Duration light_for_{};
    double light_peak_ = 0;
    Duration parking_delay_;
    std::optional<Instant> parked_at_;
};

}  // namespace braid::sched
