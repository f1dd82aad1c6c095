#include "daemon/runtime/daemon.hpp"

#include <spdlog/spdlog.h>

#include <random>
#include <thread>

#include "daemon/runtime/clock.hpp"

namespace braid::runtime {
namespace {

constexpr Duration drain_timeout = 5s;
constexpr Duration drain_check_interval = 5ms;

/// For the worker to send the last packets. Peers that miss them time out instead.
constexpr Duration farewell_time = 20ms;

engine::Settings engine_settings(const config::Config& config) {
    std::random_device entropy;
    return {.name = config.name,
            .seed = std::uniform_int_distribution<std::uint64_t>{}(entropy),
            .listed_peers = config.peers,
            .peer_timeout = config.peer_timeout};
}

std::vector<engine::Port*> engine_ports(const ports::PortSet& set) {
    const std::vector<ports::DevicePort*> ports = set.ports();
    return {ports.begin(), ports.end()};
}

std::optional<unsigned> first_cpu(const config::Cores& cores) {
    return cores.cpus.empty() ? std::nullopt : std::optional{cores.cpus.front()};
}

}  // namespace

Daemon::Daemon(const config::Config& config)
    : cores_(config.cores),
      run_directory_(config.run_dir),
      ports_(config.ports),
      engine_(engine_settings(config), engine_ports(ports_), *this, read_clock()),
      clients_(config.run_dir, engine_, *this),
      worker_(engine_.worker(0), ports_.ports(), clients_, wake_signal_, cores_.idle, first_cpu(cores_)),
      control_(config.run_dir, *this) {}

void Daemon::wind_down(const Signals& signals) {
    clients_.stop();
    const Instant deadline = read_clock() + drain_timeout;
    while (engine_.draining()) {
        if (read_clock() >= deadline || signals.wait_for_stop(drain_check_interval)) {
            spdlog::warn("stopping with bytes of closed streams still undelivered");
            break;
        }
    }
    engine_.stop();
    wake_signal_.raise();
    std::this_thread::sleep_for(farewell_time);
}

void Daemon::on_incoming(engine::IncomingStream incoming) {
    clients_.on_incoming(std::move(incoming));
}

void Daemon::wake_worker(std::size_t /*worker*/) {
    wake_signal_.raise();
}

void Daemon::log(engine::Severity severity, std::string_view message) {
    spdlog::log(severity == engine::Severity::warning ? spdlog::level::warn : spdlog::level::info, message);
}

engine::HostStatus Daemon::status() const {
    engine::HostStatus status = engine_.status();
    status.cores.min = cores_.min;
    status.cores.max = cores_.max;
    return status;
}

bool Daemon::set_drained(std::string_view device, bool drained) {
    return engine_.set_drained(device, drained);
}

}  // namespace braid::runtime
