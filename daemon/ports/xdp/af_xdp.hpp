// AF_XDP sockets, on a NIC that stays with the kernel. They come from libxdp, not through DPDK's wrapper of
// it: that binds just one queue of many NICs, can block, and leaves its XDP program behind when it is killed.
#pragma once

#include "config/config.hpp"
#include "daemon/ports/l2/interface_port.hpp"

namespace braid::ports::af_xdp {

/// Throws std::runtime_error for what no retry would mend.
void check(const config::Port& settings);

InterfaceDriver driver(const config::Port& settings, int node);

}  // namespace braid::ports::af_xdp
