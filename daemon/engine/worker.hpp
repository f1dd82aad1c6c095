#pragma once

#include <optional>
#include <vector>

#include "base/ids.hpp"
#include "base/time.hpp"
#include "daemon/engine/effects.hpp"

namespace braid::engine {

class Core;
class Lane;

/// What one polling thread does, without the thread. Only that thread calls it.
class Worker {
public:
    Worker(Core& core, std::size_t index, std::vector<Lane*> lanes);

    /// Receives, sends and fires timers on each of its lanes. True if a packet or a client's bytes moved.
    bool step(Instant now);

    /// A step in two halves, for the simulator. Other workers may do anything between them.
    void claim(Instant now);
    bool commit();

    /// Asks clients and other workers to ring, and returns when the next timer is due. The caller may then
    /// block until that time, a datagram, a client's doorbell or Surroundings::wake_worker().
    /// Empty if there is work after all. The next step ends the sleep.
    std::optional<Instant> prepare_to_sleep(Instant now);

private:
    void serve_clients(Instant now);

    Core& core_;
    std::size_t index_;
    std::vector<Lane*> lanes_;
    Effects effects_;
    bool moved_ = false;
};

}  // namespace braid::engine
