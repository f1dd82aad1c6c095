#pragma once

#include <poll.h>

#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

#include "config/config.hpp"
#include "daemon/clients/client_server.hpp"
#include "daemon/engine/worker.hpp"
#include "daemon/ports/device_port.hpp"
#include "daemon/runtime/wake_signal.hpp"

namespace braid::runtime {

/// Steps a worker for as long as this lives, and sleeps when there is nothing to do.
class WorkerThread {
public:
    /// `ports` are those of the worker's lanes. All references must outlive the thread.
    WorkerThread(engine::Worker& worker, std::vector<ports::DevicePort*> ports,
                 clients::ClientServer& clients, WakeSignal& wake_signal, config::Idle idle,
                 std::optional<unsigned> cpu);

private:
    void run(const std::stop_token& stop, std::optional<unsigned> cpu);
    [[nodiscard]] Duration longest_sleep(Duration idle_for) const;
    /// True if a client's doorbell is waiting, or may be.
    bool sleep(Duration timeout);

    engine::Worker& worker_;
    std::vector<ports::DevicePort*> ports_;
    clients::ClientServer& clients_;
    WakeSignal& wake_signal_;
    config::Idle idle_;
    std::vector<pollfd> watched_;
    std::jthread thread_;  ///< Last, so that it starts after the rest is made and ends before that is gone.
};

}  // namespace braid::runtime
