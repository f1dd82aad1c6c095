// DPDK's af_packet driver, on a NIC that stays with the kernel.
#pragma once

#include <cstddef>

#include "config/config.hpp"
#include "daemon/ports/dpdk/dpdk.hpp"
#include "daemon/ports/l2/interface_port.hpp"

namespace braid::ports::af_packet {

/// Throws std::runtime_error for what no retry would mend. Needs no DPDK, so such errors come at once.
void check(const config::Port& settings);

/// It has one lane, and takes its buffers from the general pool. `number` sets the port apart from the
/// process's others.
InterfaceDriver driver(const config::Port& settings, std::size_t number, int node, Dpdk& dpdk);

}  // namespace braid::ports::af_packet
