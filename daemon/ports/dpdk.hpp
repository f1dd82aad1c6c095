#pragma once

#include <cstddef>

#include "daemon/ports/dpdk_types.hpp"

namespace braid::ports {

/// DPDK's environment, and the packet buffers of all ports. A process can start it only once.
/// It shares nothing with other processes, leaves nothing behind, and looks at no PCI device.
class Dpdk {
public:
    /// `buffers` is how many the ports can hold at once. Throws std::runtime_error.
    explicit Dpdk(std::size_t buffers);
    Dpdk(const Dpdk&) = delete;
    Dpdk& operator=(const Dpdk&) = delete;
    ~Dpdk();

    /// Gives the calling thread a cache of buffers, which it needs to be fast.
    static void adopt_this_thread();

    /// One pool, so that a worker goes on reusing the few buffers that are in its CPU's cache.
    [[nodiscard]] rte_mempool& pool() const { return *pool_; }

private:
    rte_mempool* pool_ = nullptr;
};

}  // namespace braid::ports
