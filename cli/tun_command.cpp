#include "cli/tun_command.hpp"

#include <fmt/core.h>
#include <sys/epoll.h>
#include <systemd/sd-daemon.h>

#include "cli/console.hpp"
#include "cli/control_commands.hpp"
#include "cli/tun/tunnel.hpp"
#include "daemon/os/host_proof.hpp"

namespace braid::cli {
namespace {

constexpr std::chrono::milliseconds maintenance_interval{500};

}  // namespace

void run_tun(std::span<const tun::InterfaceAddress> addresses) {
    using Clock = std::chrono::steady_clock;

    ipc::Poller poller;
    bool stopping = false;
    const ipc::Descriptor signals = stop_signals();
    const ipc::Poller::Watch watch(poller, signals.get(), EPOLLIN, [&](std::uint32_t) { stopping = true; });

    tun::Tunnel tunnel(addresses, poller);
    complain(fmt::format("ready: {} has {}", tun::interface_name, addresses.front().to_string()));
    ::sd_notify(0, "READY=1");

    while (!stopping) {
        const Clock::time_point due = Clock::now() + maintenance_interval;
        for (auto left = maintenance_interval; !stopping && left.count() > 0;) {
            poller.dispatch(static_cast<int>(left.count()));
            left = std::chrono::ceil<std::chrono::milliseconds>(due - Clock::now());
        }
        os::prove_on_host(run_dir());  // Again, since the directory above it may have been made only now.
        if (!stopping) tunnel.maintain();
    }
}

}  // namespace braid::cli
