#pragma once

#include "config/config.hpp"
#include "daemon/clients/client_server.hpp"
#include "daemon/control/control_server.hpp"
#include "daemon/engine/engine.hpp"
#include "daemon/ports/port_set.hpp"
#include "daemon/runtime/run_directory.hpp"
#include "daemon/runtime/signals.hpp"
#include "daemon/runtime/wake_signal.hpp"
#include "daemon/runtime/worker_thread.hpp"

namespace braid::runtime {

/// The running daemon: joins the engine to its ports, its clients, its worker and the log.
class Daemon final : private engine::Surroundings, private engine::Management {
public:
    /// Serves from the moment that it returns. Throws std::runtime_error.
    explicit Daemon(const config::Config& config);

    /// Delivers what clients have already closed, for a bounded time or until another signal, and then tells
    /// the peers that we are leaving.
    void wind_down(const Signals& signals);

private:
    void on_incoming(engine::IncomingStream incoming) override;
    void wake_worker(std::size_t worker) override;
    void log(engine::Severity severity, std::string_view message) override;

    [[nodiscard]] engine::HostStatus status() const override;
    bool set_drained(std::string_view device, bool drained) override;

    // Each member uses only those above it, except through on_incoming(), which begins with the worker.
    config::Cores cores_;
    RunDirectory run_directory_;
    WakeSignal wake_signal_;
    ports::PortSet ports_;
    engine::Engine engine_;
    clients::ClientServer clients_;
    WorkerThread worker_;
    control::ControlServer control_;
};

}  // namespace braid::runtime
