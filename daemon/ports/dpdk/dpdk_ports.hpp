#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "config/config.hpp"
#include "daemon/ports/device_port.hpp"
#include "daemon/ports/dpdk/dpdk.hpp"

namespace braid::ports {

/// The ports that frame their own packets, and the DPDK beneath them. One per process.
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
    std::optional<Dpdk> dpdk_;                                     ///< `af_xdp` alone does not need it.
    std::vector<std::vector<std::unique_ptr<DevicePort>>> lanes_;  ///< By port.
};

}  // namespace braid::ports
