#include "daemon/engine/crew.hpp"

#include <array>
#include <utility>

#include "daemon/wire/greeting.hpp"

namespace braid::engine {
namespace {

constexpr Duration sample_interval = 10ms;
constexpr std::size_t most_lanes = wire::max_lanes + 1;
/// Copying this much costs about as much as handling one more packet.
constexpr double bytes_per_packet_of_work = 4096;

double work_of(const PortCounters& counters) {
    return static_cast<double>(counters.tx_packets + counters.rx_packets) +
           static_cast<double>(counters.tx_bytes + counters.rx_bytes) / bytes_per_packet_of_work;
}

}  // namespace

Crew::Crew(sched::CoreScaler scaler, std::size_t lanes, Effects& effects)
    : scaler_(std::move(scaler)), effects_(effects), workers_(lanes), posts_(lanes) {}

void Crew::check_in(std::size_t worker, Duration busy, std::vector<LaneIndex>& held) {
    Member& member = workers_[worker];
    member.asleep = false;
    member.busy += busy;
    if (!std::exchange(member.reassigned, false)) return;

    held.clear();
    for (std::size_t lane = 0; lane < posts_.size(); ++lane) {
        std::optional<std::size_t>& holder = posts_[lane].holder;
        const std::size_t owner = scaler_.worker_of(lane);
        if (holder == worker && owner != worker) {
            holder.reset();
            ++lane_moves_;
            workers_[owner].reassigned = true;
            wake(owner);
        }
        if (!holder && owner == worker) holder = worker;
        if (holder == worker) held.push_back(static_cast<LaneIndex>(lane));
    }
    member.has_lanes = !held.empty();
}

void Crew::wake(std::size_t worker) {
    if (std::exchange(workers_[worker].asleep, false)) effects_.workers_to_wake.push_back(worker);
}

void Crew::wake_any() {
    if (awake() == 0) wake_for(0);
}

std::size_t Crew::awake() const {
    return std::ranges::count_if(workers_,
                                 [](const Member& member) { return !member.asleep && member.has_lanes; });
}

void Crew::reassign() {
    for (std::size_t worker = 0; worker < workers_.size(); ++worker) {
        workers_[worker].reassigned = true;
        if (workers_[worker].has_lanes || worker < scaler_.active()) wake(worker);
    }
}

void Crew::set_range(sched::CoreRange range) {
    if (scaler_.set_range(range)) reassign();
}

void Crew::advance(std::span<const PortStatus> lanes, Instant now) {
    if (now - sampled_at_ < sample_interval) return;
    const Duration elapsed = now - std::exchange(sampled_at_, now);

    std::array<double, most_lanes> lane_loads{};
    std::array<double, most_lanes> worker_work{};
    for (std::size_t lane = 0; lane < posts_.size(); ++lane) {
        const double work = work_of(lanes[lane].counters);
        lane_loads[lane] = work - std::exchange(posts_[lane].work_when_sampled, work);
        worker_work[scaler_.worker_of(lane)] += lane_loads[lane];
    }
    for (std::size_t lane = 0; lane < posts_.size(); ++lane) {
        const std::size_t worker = scaler_.worker_of(lane);
        const Duration busy = std::min(workers_[worker].busy - workers_[worker].busy_when_sampled, elapsed);
        lane_loads[lane] *= to_seconds(busy) / to_seconds(elapsed) / std::max(worker_work[worker], 1.0);
    }
    for (Member& member : workers_) member.busy_when_sampled = member.busy;
    if (scaler_.observe(std::span(lane_loads).first(posts_.size()), now)) reassign();
}

}  // namespace braid::engine
