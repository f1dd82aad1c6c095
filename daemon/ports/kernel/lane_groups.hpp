#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "daemon/ports/kernel/interface_monitor.hpp"
#include "daemon/ports/kernel/kernel_groups.hpp"

namespace braid::ports {

/// A worker's side of KernelGroups, whose calls these are. Joining and leaving wait for the lock on all
/// network configuration, so the monitor's thread does both, a moment later and in the order asked.
class LaneGroups {
public:
    explicit LaneGroups(InterfaceMonitor& monitor) : monitor_(monitor) {}

    void set(std::span<const Ipv4Address> groups) {
        if (std::ranges::equal(groups, wanted_)) return;
        wanted_.assign(groups.begin(), groups.end());
        monitor_.post([joined = joined_, wanted = wanted_] { joined->set(wanted); });
    }

    void follow(std::optional<int> interface_index) {
        if (std::exchange(interface_index_, interface_index) == interface_index) return;
        monitor_.post([joined = joined_, interface_index] { joined->follow(interface_index); });
    }

    [[nodiscard]] std::span<const Ipv4Address> wanted() const { return wanted_; }

private:
    InterfaceMonitor& monitor_;
    std::vector<Ipv4Address> wanted_;
    std::optional<int> interface_index_;
    /// Only the monitor's jobs use it. They share it, since one may still run when this has ended.
    std::shared_ptr<KernelGroups> joined_ = std::make_shared<KernelGroups>();
};

}  // namespace braid::ports
