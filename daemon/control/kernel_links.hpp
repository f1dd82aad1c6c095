#pragma once

#include <vector>

#include "ipc/descriptor.hpp"
#include "netlink/links.hpp"

namespace braid::control {

/// Asks the kernel again only once that has announced a change, since asking can wait for a lock that all of
/// the machine's network configuration shares.
class KernelLinks {
public:
    KernelLinks();

    /// A NIC's bus address is among its other names, and a wireless one is not `ethernet`. While the kernel
    /// cannot be asked, this is its last answer.
    const std::vector<netlink::Link>& current();

private:
    ipc::Descriptor announcements_;
    bool outdated_ = true;
    std::vector<netlink::Link> links_;
};

}  // namespace braid::control
