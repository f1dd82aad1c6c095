#pragma once

#include <memory>
#include <span>
#include <vector>

#include "config/config.hpp"
#include "daemon/ports/device_port.hpp"
#include "daemon/ports/dpdk.hpp"

namespace braid::ports {

/// The ports that DPDK drives, and the DPDK beneath them. One per process.
class DpdkPorts {
public:
    /// A port that may yet start stays down, and says why. For one that never will, and if DPDK cannot
    /// start, throws std::runtime_error.
    explicit DpdkPorts(std::span<const config::Port> settings);

    /// `number` counts the ports as they were given.
    [[nodiscard]] std::vector<DevicePort*> lanes_of(std::size_t number) const;
    /// Its NUMA node, or `unknown_node`.
    [[nodiscard]] int node_of(std::size_t number) const { return nodes_.at(number); }

private:
    std::vector<int> nodes_;
    Dpdk dpdk_;
    std::vector<std::unique_ptr<DevicePort>> ports_;
};

}  // namespace braid::ports
