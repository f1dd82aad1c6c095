#include "sched/core_scaler.hpp"

#include <cmath>
#include <numeric>
#include <utility>

namespace braid::sched {
namespace {

constexpr Duration load_memory = 15ms;
constexpr Duration saturation_before_adding = 15ms;
/// A move has to take this much load off saturated workers. It cannot, if one lane is all of a worker's load.
constexpr double worthwhile_relief = 0.12;
constexpr double load_after_parking = 0.55;
constexpr Duration first_parking_delay = 2s;
constexpr Duration longest_parking_delay = 32s;
constexpr Duration regret_time = 10s;
/// Spreads idle lanes evenly too.
constexpr double idle_lane_load = 0.001;

std::vector<double> worker_loads(std::span<const LaneLoad> lanes, std::span<const std::size_t> assignment) {
    std::vector<double> loads(lanes.size());
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) loads[assignment[lane]] += lanes[lane].load;
    return loads;
}

/// Of all workers, since one that cannot be helped must not hide another that can.
double strain(std::span<const LaneLoad> lanes, std::span<const std::size_t> assignment) {
    double total = 0;
    for (const double load : worker_loads(lanes, assignment))
        total += std::max(load - (saturated_load - worthwhile_relief), 0.0);
    return total;
}

}  // namespace

std::vector<std::size_t> assign_lanes(std::span<const LaneLoad> lanes, std::span<const int> worker_nodes) {
    std::vector<std::size_t> order(lanes.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](std::size_t lane) { return lanes[lane].load; });

    std::vector<double> loads(worker_nodes.size());
    std::vector<std::size_t> assignment(lanes.size());
    for (const std::size_t lane : order) {
        if (!lanes[lane].in_use) continue;
        const auto cost = [&](std::size_t worker) {
            return std::pair(lanes[lane].node != any_node && lanes[lane].node != worker_nodes[worker],
                             loads[worker]);
        };
        std::size_t best = 0;
        for (std::size_t worker = 1; worker < loads.size(); ++worker) {
            if (cost(worker) < cost(best)) best = worker;
        }
        assignment[lane] = best;
        loads[best] += lanes[lane].load + idle_lane_load;
    }
    return assignment;
}

CoreScaler::CoreScaler(CoreRange range, std::vector<LaneLoad> lanes, std::vector<int> worker_nodes)
    : lanes_(std::move(lanes)), worker_nodes_(std::move(worker_nodes)), parking_delay_(first_parking_delay) {
    worker_nodes_.resize(lanes_.size(), any_node);
    set_range(range);
}

std::size_t CoreScaler::within_range(std::size_t workers) const {
    const auto in_use = static_cast<std::size_t>(std::ranges::count(lanes_, true, &LaneLoad::in_use));
    return std::max<std::size_t>(std::min({std::max(workers, range_.min), range_.max, in_use}), 1);
}

bool CoreScaler::set_range(CoreRange range) {
    range_ = range;
    return within_range(active_) != active_ && adopt(within_range(active_));
}

bool CoreScaler::set_lane(std::size_t lane, bool in_use, int node) {
    if (lanes_[lane].in_use == in_use && lanes_[lane].node == node) return false;
    lanes_[lane] = {.node = node, .in_use = in_use};
    return adopt(within_range(active_));
}

std::vector<std::size_t> CoreScaler::plan(std::size_t workers) const {
    return assign_lanes(lanes_, std::span(worker_nodes_).first(workers));
}

bool CoreScaler::adopt(std::size_t workers) {
    active_ = workers;
    assignment_ = plan(workers);
    saturated_for_ = light_for_ = {};
    light_peak_ = 0;
    return true;
}

double CoreScaler::load_of(std::size_t worker) const {
    double load = 0;
    for (std::size_t lane = 0; lane < lanes_.size(); ++lane)
        load += assignment_[lane] == worker ? lanes_[lane].load : 0;
    return std::min(load, 1.0);
}

bool CoreScaler::observe(std::span<const double> lane_loads, Instant now) {
    // One long interval is a stall or a sleep, and no sign that anything has lasted.
    const Duration elapsed = std::min<Duration>(now - std::exchange(observed_at_, now), 200ms);
    const double recency = std::min(0.7, to_seconds(elapsed) / to_seconds(load_memory));
    double total = 0;
    for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
        total += lanes_[lane].load += (lane_loads[lane] - lanes_[lane].load) * recency;
    }

    const bool saturated = std::ranges::max(worker_loads(lanes_, assignment_)) > saturated_load;
    saturated_for_ =
        saturated ? saturated_for_ + std::min<Duration>(elapsed, saturation_before_adding * 2 / 3) : 0ms;
    const bool light = total < load_after_parking * static_cast<double>(active_ - 1);
    light_for_ = light ? light_for_ + elapsed : 0ms;
    // The tail of the load that has just ended is no guide to what is needed now.
    light_peak_ = light_for_ > first_parking_delay / 4 ? std::max(light_peak_, total) : 0;

    if (saturated_for_ >= saturation_before_adding) return relieve(now);
    return light_for_ >= parking_delay_ && park(now);
}

bool CoreScaler::relieve(Instant now) {
    const double present = strain(lanes_, assignment_);
    for (std::size_t workers = active_; workers <= within_range(range_.max); ++workers) {
        if (strain(lanes_, plan(workers)) > present - worthwhile_relief) continue;
        if (const auto parked_at =
                workers > active_ ? std::exchange(parked_at_, std::nullopt) : std::nullopt) {
            const bool regretted = now - *parked_at < regret_time;
            parking_delay_ =
                regretted ? std::min(2 * parking_delay_, longest_parking_delay) : first_parking_delay;
        }
        return adopt(workers);
    }
    return false;
}

bool CoreScaler::park(Instant now) {
    const std::size_t needed =
        within_range(static_cast<std::size_t>(std::ceil(light_peak_ / load_after_parking)));
    if (needed >= active_) return false;
    parked_at_ = now;
    return adopt(needed);
}

}  // namespace braid::sched
