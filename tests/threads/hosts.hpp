#pragma once

#include <array>
#include <deque>
#include <string>

#include "daemon/runtime/data_plane.hpp"
#include "tests/threads/memory_port.hpp"
#include "tests/unit/client/fixtures.hpp"

namespace braid::thread_test {

inline constexpr std::size_t cables = 4;

using Wires = std::array<Wire, cables>;

/// The daemon without DPDK and gRPC: the real engine, worker threads and client server.
class Host {
public:
    /// `number` is 1 or 2.
    Host(std::uint32_t number, Wires& in, Wires& out, config::Idle idle);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] engine::Engine& engine() { return data_plane_.engine(); }
    [[nodiscard]] const std::deque<MemoryPort>& ports() const { return ports_; }
    [[nodiscard]] Options client_options(const char* application) const;

private:
    std::string name_;
    client_test::RunDirectory directory_;
    std::deque<MemoryPort> ports_;
    runtime::DataPlane data_plane_;
};

/// Two hosts, with a path up on every cable between them.
struct HostPair {
    explicit HostPair(config::Idle idle = config::Idle::sleep);

    Wires a_to_b;
    Wires b_to_a;
    Host a;
    Host b;
};

}  // namespace braid::thread_test
