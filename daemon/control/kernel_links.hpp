// The kernel's network interfaces. Asked through sockets, since /sys may show another network namespace.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ipc/descriptor.hpp"

namespace braid::control {

struct KernelLink {
    int index = 0;
    std::string name;
    std::vector<std::string> other_names;  ///< Its alternative names, and its bus address.
    std::string kind;                      ///< Such as "veth" or "bridge". Empty for hardware.
    bool ethernet = false;                 ///< And not wireless.
    bool carrier = false;
    int master = 0;  ///< The bridge or bond that it is in.
    int parent = 0;  ///< What a VLAN or the like lies on.
    bool default_route = false;
};

/// Asks the kernel again only once that has announced a change, since asking can wait for a lock that all of
/// the machine's network configuration shares.
class KernelLinks {
public:
    KernelLinks();

    /// While the kernel cannot be asked, its last answer.
    const std::vector<KernelLink>& current();

private:
    ipc::Descriptor announcements_;
    bool outdated_ = true;
    std::vector<KernelLink> links_;
};

}  // namespace braid::control
