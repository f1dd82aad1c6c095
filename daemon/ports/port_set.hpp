#pragma once

#include <memory>
#include <span>
#include <vector>

#include "config/config.hpp"
#include "daemon/ports/device_port.hpp"
#include "daemon/ports/dpdk.hpp"

namespace braid::ports {

/// The configured ports, and the DPDK beneath them. One per process.
class PortSet {
public:
    /// A port that may yet start stays down, and says why. For one that never will, and if DPDK cannot
    /// start, throws std::runtime_error.
    explicit PortSet(std::span<const config::Port> settings);

    /// In the configuration's order.
    [[nodiscard]] std::vector<DevicePort*> ports() const;

    /// Each port's NUMA node, or `unknown_node`.
    [[nodiscard]] const std::vector<int>& nodes() const { return nodes_; }

private:
    std::vector<int> nodes_;
    Dpdk dpdk_;
    std::vector<std::unique_ptr<DevicePort>> ports_;
};

}  // namespace braid::ports
