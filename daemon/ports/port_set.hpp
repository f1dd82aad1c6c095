#pragma once

#include <memory>
#include <span>
#include <vector>

#include "config/config.hpp"
#include "daemon/ports/device_port.hpp"

namespace braid::ports {

class DpdkPorts;

/// The configured ports, each with its driver. DPDK is started only if one of them needs it.
class PortSet {
public:
    /// A port that may yet start stays down, and says why. For one that never will, and if DPDK cannot
    /// start, throws std::runtime_error.
    explicit PortSet(std::span<const config::Port> settings);
    ~PortSet();

    /// In the configuration's order.
    [[nodiscard]] const std::vector<DevicePort*>& lanes() const { return lanes_; }

    /// Each lane's NUMA node, or `unknown_node`.
    [[nodiscard]] const std::vector<int>& nodes() const { return nodes_; }

    /// To be called once by each thread that will hold lanes.
    void adopt_this_thread() const;

private:
    std::unique_ptr<DpdkPorts> dpdk_;
    std::vector<std::unique_ptr<DevicePort>> udp_lanes_;
    std::vector<DevicePort*> lanes_;
    std::vector<int> nodes_;
};

}  // namespace braid::ports
