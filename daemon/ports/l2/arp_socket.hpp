#pragma once

#include "base/address.hpp"
#include "ipc/descriptor.hpp"

namespace braid::ports {

/// Answers ARP on a kernel interface for an address that the kernel lacks. Peers that send through their own
/// kernel, and routers, could not reach it otherwise.
class ArpSocket {
public:
    /// Throws std::runtime_error.
    explicit ArpSocket(int interface_index);

    /// Answers the requests for `self` that have come since the last call, and never blocks. With null it
    /// stops listening, until a later call names an address.
    void answer_for(const Neighbour* self);

private:
    void listen_for(Ipv4Address address);

    ipc::Descriptor socket_;
    Ipv4Address address_;  ///< Zero while it is not listening.
};

}  // namespace braid::ports
