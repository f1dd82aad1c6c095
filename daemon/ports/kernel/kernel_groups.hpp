#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/address.hpp"
#include "ipc/descriptor.hpp"

namespace braid::ports {

/// A lane's memberships of multicast groups, on an interface that stays with the kernel. The kernel speaks
/// IGMP and sets the NIC's filter for all lanes together, and leaves the groups however the process ends.
/// Every call may wait for seconds, so a worker goes through LaneGroups.
class KernelGroups {
public:
    /// A join that fails is tried again at the next change.
    void set(std::span<const Ipv4Address> groups);

    /// To be told the interface's index while the port is up, and nothing while it is down. A switch forgets
    /// a link's groups when it loses the carrier, and the kernel reports them again only if they are new.
    void follow(std::optional<int> interface_index);

private:
    /// It is bound to no port, so nothing is queued on it. The kernel lets one socket hold only so many
    /// groups: net.ipv4.igmp_max_memberships, which is 20, within net.core.optmem_max.
    struct Holder {
        ipc::Descriptor socket;
        std::vector<Ipv4Address> groups;
    };

    void update();
    void join(Ipv4Address group);
    [[nodiscard]] bool change(const Holder& holder, int option, Ipv4Address group) const;

    std::vector<Ipv4Address> wanted_;
    std::optional<int> interface_index_;
    std::vector<Holder> holders_;
};

}  // namespace braid::ports
