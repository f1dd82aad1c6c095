#pragma once

#include <cstddef>
#include <map>
#include <mutex>

#include "daemon/ports/dpdk_types.hpp"

namespace braid::ports {

/// DPDK's environment, and the packet buffers of all ports. A process can start it only once.
/// It shares nothing with other processes, leaves nothing behind, and looks at no PCI device.
class Dpdk {
public:
    /// `buffers_by_node` is how many the ports of each NUMA node can hold at once, and `threads` how many
    /// threads may use them. Throws std::runtime_error.
    Dpdk(const std::map<int, std::size_t>& buffers_by_node, std::size_t threads);
    Dpdk(const Dpdk&) = delete;
    Dpdk& operator=(const Dpdk&) = delete;
    ~Dpdk();

    /// Gives the calling thread a cache of buffers, which it needs to be fast.
    static void adopt_this_thread();

    /// One pool per node, so that a worker goes on reusing the few buffers that are in its CPU's cache.
    [[nodiscard]] rte_mempool& pool(int node) const { return *pools_.at(node); }

    /// To be held while making, starting, stopping or removing a device: DPDK's tables have no lock, and
    /// each worker does that for its own ports.
    [[nodiscard]] std::mutex& device_mutex() { return device_mutex_; }

private:
    std::map<int, rte_mempool*> pools_;
    std::mutex device_mutex_;
};

}  // namespace braid::ports
