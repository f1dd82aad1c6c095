#pragma once

#include <string>

#include "base/address.hpp"
#include "base/time.hpp"
#include "ipc/descriptor.hpp"

namespace braid::ports {

/// Keeps our neighbours' ARP caches pointing at the NIC that has a port's address.
///
/// Linux answers ARP for any of its addresses on every NIC, so with several NICs on one switch a peer's
/// kernel may send all its traffic to one of them. Any ARP request corrects that, since it names its sender.
/// An unprivileged process cannot write one, so we have the kernel ask for an address that nobody has.
class ArpNotice {
public:
    /// Throws std::runtime_error.
    explicit ArpNotice(const std::string& interface);

    /// About once a second, however often it is called.
    void send(Ipv4Address from, Instant now);

private:
    ipc::Descriptor socket_;
    Instant due_at_{};
};

}  // namespace braid::ports
