#include "tests/threads/hosts.hpp"

#include <algorithm>

#include "tests/catch.hpp"

namespace braid::thread_test {
namespace {

/// Only a failing test waits this long.
constexpr std::uint32_t client_timeout_ms = 60'000;

Ipv4Address address_of(std::uint32_t host, std::uint32_t cable) {
    return {10U << 24 | cable << 8 | host};
}

std::deque<MemoryPort> make_ports(std::uint32_t host, Wires& in, Wires& out) {
    std::deque<MemoryPort> ports;
    for (std::uint32_t cable = 0; cable < cables; ++cable) {
        ports.emplace_back("eth" + std::to_string(cable),
                           MemoryPort::Cabling{.in = in.at(cable),
                                               .out = out.at(cable),
                                               .here = address_of(host, cable),
                                               .there = address_of(3 - host, cable)});
    }
    return ports;
}

std::vector<ports::DevicePort*> pointers_to(std::deque<MemoryPort>& ports) {
    std::vector<ports::DevicePort*> pointers;
    pointers.reserve(ports.size());
    for (MemoryPort& port : ports) pointers.push_back(&port);
    return pointers;
}

bool has_every_path(Host& host) {
    const engine::HostStatus status = host.engine().status();
    return status.peers.size() == 1 && std::ranges::count(status.peers[0].paths, engine::PathState::up,
                                                          &engine::PathStatus::state) == cables;
}

}  // namespace

Host::Host(std::uint32_t number, Wires& in, Wires& out, config::Idle idle)
    : name_("host" + std::to_string(number)),
      ports_(make_ports(number, in, out)),
      data_plane_({.name = name_, .seed = number}, pointers_to(ports_), directory_.path(), {.idle = idle}) {}

Options Host::client_options(const char* application) const {
    Options options = directory_.options();
    options.app = application;
    options.send_ring_bytes = options.recv_ring_bytes = 256 * kibibyte;
    options.send_timeout_ms = options.recv_timeout_ms = client_timeout_ms;
    return options;
}

HostPair::HostPair(config::Idle idle) : a(1, b_to_a, a_to_b, idle), b(2, a_to_b, b_to_a, idle) {
    REQUIRE(client_test::eventually([&] { return has_every_path(a) && has_every_path(b); }));
}

}  // namespace braid::thread_test
