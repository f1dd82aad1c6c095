#include "daemon/manager/core_scaling.hpp"

namespace braid::engine {
namespace {

/// While there is traffic the manager comes every 10 ms, and at times in between.
constexpr Duration shortest_sample = 6ms;
/// Copying this much costs about as much as handling one more packet.
constexpr double bytes_per_packet_of_work = 4096;

double work_of(const PortCounters& counters) {
    return static_cast<double>(counters.tx_packets + counters.rx_packets) +
           static_cast<double>(counters.tx_bytes + counters.rx_bytes) / bytes_per_packet_of_work;
}

sched::CoreScaler scaler_for(const Settings& settings, std::size_t lane_count) {
    std::vector<sched::LaneLoad> lanes(lane_count, {.in_use = false});
    lanes.back().in_use = true;
    for (std::size_t port = 0; port < settings.port_nodes.size(); ++port)
        lanes.at(port).node = settings.port_nodes[port];
    return {settings.cores, std::move(lanes), settings.worker_nodes};
}

}  // namespace

CoreScaling::CoreScaling(const Settings& settings, std::size_t lanes, WorkerPool& pool)
    : scaler_(scaler_for(settings, lanes)),
      pool_(pool),
      work_when_sampled_(lanes),
      busy_when_sampled_(lanes) {
    assign();
}

void CoreScaling::assign() {
    std::vector<std::size_t> owners(work_when_sampled_.size());
    for (std::size_t lane = 0; lane < owners.size(); ++lane) owners[lane] = scaler_.worker_of(lane);
    pool_.assign(owners);
}

void CoreScaling::set_in_use(LaneIndex lane, bool in_use) {
    if (scaler_.set_lane(lane, in_use, scaler_.lane(lane).node)) assign();
}

void CoreScaling::set_node(LaneIndex lane, int node) {
    if (scaler_.set_lane(lane, scaler_.lane(lane).in_use, node)) assign();
}

void CoreScaling::set_range(sched::CoreRange range) {
    if (scaler_.set_range(range)) assign();
}

void CoreScaling::advance(std::span<const PortStatus> lanes, Instant now) {
    if (now - sampled_at_ < shortest_sample) return;
    const Duration elapsed = now - std::exchange(sampled_at_, now);

    std::vector<double> lane_loads(lanes.size());
    std::vector<double> worker_work(lanes.size());
    std::vector<double> worker_loads(lanes.size());
    for (std::size_t index = 0; index < lanes.size(); ++index) {
        const double work = work_of(lanes[index].counters);
        lane_loads[index] = work - std::exchange(work_when_sampled_[index], work);
        worker_work[scaler_.worker_of(index)] += lane_loads[index];

        const Duration busy = pool_.busy_time(index);
        worker_loads[index] =
            to_seconds(std::min(busy - std::exchange(busy_when_sampled_[index], busy), elapsed)) /
            to_seconds(elapsed);
    }
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        const std::size_t worker = scaler_.worker_of(lane);
        lane_loads[lane] *= worker_loads[worker] / std::max(worker_work[worker], 1.0);
    }
    if (scaler_.observe(lane_loads, now)) assign();
}

}  // namespace braid::engine
