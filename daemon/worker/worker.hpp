#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "daemon/worker/client_watch.hpp"
#include "daemon/worker/worker_pool.hpp"

namespace braid::engine {

class Lane;

/// What one polling thread does, without the thread. Only that thread calls it.
class Worker {
public:
    Worker(WorkerPool& pool, StreamSets& sets, std::size_t index,
           std::span<const std::unique_ptr<Lane>> all_lanes);

    /// Receives, sends and fires timers on each of its lanes. True if a packet or a client's bytes moved.
    bool step(Instant now, ReadClock read_clock = nullptr);

    /// A step in two halves, for the simulator. Other workers may do anything between them.
    void claim(Instant now);
    bool commit();

    /// Asks clients and other workers to ring, and returns when the next timer is due. The caller may then
    /// block until that time, a datagram, a client's doorbell or Surroundings::wake_worker().
    /// Empty if there is work after all. The next step ends the sleep.
    std::optional<Instant> prepare_to_sleep(Instant now);

    /// More packets are sure to follow, so it is cheaper to let a few gather than to wake for each.
    [[nodiscard]] bool in_bulk(Instant now) const;

    /// The lanes that it holds until its next step. With none it is parked, and only wake_worker() need end
    /// its sleep.
    [[nodiscard]] std::span<const LaneIndex> lanes() const { return held_; }

private:
    void check_in(Instant now);
    [[nodiscard]] bool has_mail() const;
    [[nodiscard]] Instant next_timer() const;

    WorkerPool& pool_;
    StreamSets& sets_;
    std::size_t index_;
    std::span<const std::unique_ptr<Lane>> all_lanes_;
    std::vector<LaneIndex> held_;
    ClientWatch clients_;
    Effects effects_;
    Instant step_began_at_{};
    bool moved_ = false;
};

}  // namespace braid::engine
