#include "tests/threads/hosts.hpp"

#include <algorithm>
#include <utility>

#include "tests/catch.hpp"

namespace braid::thread_test {
namespace {

/// Only a failing test waits this long.
constexpr std::uint32_t client_timeout_ms = 60'000;

Ipv4Address address_of(std::uint32_t host, std::uint32_t cable) {
    return {10U << 24 | cable << 8 | host};
}

std::deque<MemoryPort> make_ports(std::uint32_t host, std::deque<Switch>& rails) {
    std::deque<MemoryPort> ports;
    for (std::uint32_t cable = 0; cable < rails.size(); ++cable) {
        ports.emplace_back("eth" + std::to_string(cable), rails[cable], address_of(host, cable));
    }
    return ports;
}

std::vector<ports::DevicePort*> pointers_to(std::deque<MemoryPort>& ports) {
    std::vector<ports::DevicePort*> pointers;
    pointers.reserve(ports.size());
    for (MemoryPort& port : ports) pointers.push_back(&port);
    return pointers;
}

bool has_every_path(Host& host, std::size_t peers = 1) {
    const auto is_whole = [&](const engine::PeerStatus& peer) {
        return std::ranges::count(peer.paths, engine::PathState::up, &engine::PathStatus::state) ==
               std::ssize(host.ports());
    };
    return std::cmp_greater_equal(std::ranges::count_if(host.engine().status().peers, is_whole), peers);
}

}  // namespace

Host::Host(std::uint32_t number, std::deque<Switch>& rails, config::Idle idle)
    : name_("host" + std::to_string(number)),
      ports_(make_ports(number, rails)),
      data_plane_({.name = name_, .seed = number}, pointers_to(ports_), directory_.path(), {.idle = idle}) {}

Options Host::client_options(const char* application) const {
    Options options = directory_.options();
    options.app = application;
    options.send_ring_bytes = options.recv_ring_bytes = 256 * kibibyte;
    options.send_timeout_ms = options.recv_timeout_ms = client_timeout_ms;
    return options;
}

engine::ApplicationStatus Host::status_of(std::string_view application) {
    const engine::HostStatus status = engine().status();
    const auto found = std::ranges::find(status.applications, application, &engine::ApplicationStatus::name);
    return found != status.applications.end() ? *found : engine::ApplicationStatus{};
}

std::uint64_t Host::lost_frames() const {
    std::uint64_t lost = 0;
    for (const MemoryPort& port : ports_) lost += port.lost_frames();
    return lost;
}

void Host::stop() {
    data_plane_.stop_engine();
    data_plane_.stop_taking_clients();
}

HostPair::HostPair(config::Idle idle) : a(1, rails, idle), b(2, rails, idle) {
    REQUIRE(client_test::eventually([&] { return has_every_path(a) && has_every_path(b); }));
}

Cluster::Cluster(std::size_t size, Wiring wiring) {
    carry_multicast(wiring == Wiring::with_multicast);
    for (std::uint32_t number = 1; number <= size; ++number) {
        for (std::uint32_t earlier = 1; wiring == Wiring::line && earlier + 1 < number; ++earlier) {
            for (std::uint32_t cable = 0; cable < rails_.size(); ++cable) {
                rails_[cable].separate(address_of(earlier, cable), address_of(number, cable));
            }
        }
        hosts_.push_back(std::make_unique<Host>(number, rails_, config::Idle::sleep));
    }
    const std::size_t reach = wiring == Wiring::line ? max_relays + 1 : size;
    for (std::size_t index = 0; index < size; ++index) {
        const std::size_t peers = std::min(index, reach) + std::min(size - 1 - index, reach);
        REQUIRE(client_test::eventually([&] { return has_every_path(*hosts_[index], peers); }));
    }
}

void Cluster::carry_multicast(bool carried) {
    for (Switch& rail : rails_) rail.carry_multicast(carried);
}

}  // namespace braid::thread_test
