#pragma once

#include <span>

#include "base/address.hpp"
#include "base/time.hpp"
#include "ipc/descriptor.hpp"

namespace braid::ports {

/// Repeats a lane's IGMP reports unasked, beside the kernel. The kernel misses a switch's queries behind a
/// firewall, or under rp_filter on an interface with no address, where af_packet and af_xdp work all the
/// same.
class IgmpReminder {
public:
    /// A switch forgets a member after 260 s, unless it is set otherwise.
    static constexpr Duration interval = 10s;

    /// Throws std::runtime_error.
    IgmpReminder();

    /// Does nothing until the next reports are due. Never blocks.
    void send(int interface_index, const Neighbour& self, std::span<const Ipv4Address> groups, Instant now);

private:
    ipc::Descriptor socket_;  ///< Bound to no protocol, so it costs incoming frames nothing.
    Instant due_{};
};

}  // namespace braid::ports
