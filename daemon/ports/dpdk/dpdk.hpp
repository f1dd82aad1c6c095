#pragma once

#include <compare>
#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/ports/dpdk/dpdk_types.hpp"

namespace braid::ports {

/// DPDK's environment, and the packet buffers of all ports. A process can start it only once.
/// It shares nothing with other processes, leaves nothing behind, and touches only the PCI devices that it is
/// given.
class Dpdk {
public:
    struct PoolKind {
        int node;
        std::size_t frame_bytes;

        auto operator<=>(const PoolKind&) const = default;
    };

    struct Needs {
        std::map<PoolKind, std::size_t> buffers;  ///< How many the ports can hold at once.
        std::size_t threads = 1;                  ///< How many may use them.
        std::vector<std::string> pci_addresses;
        bool physical_addresses = false;  ///< For a NIC with no IOMMU before it.
    };

    /// Its buffers take a frame of any MTU.
    static PoolKind general_pool(int node);

    /// Throws std::runtime_error.
    explicit Dpdk(const Needs& needs);
    /// Further buffers in the `running` environment, which must outlast them, for a port that came later.
    /// They are ordinary memory that no NIC can reach, so they do not serve `pci`. Throws std::runtime_error.
    Dpdk(Dpdk& running, const Needs& needs);
    Dpdk(const Dpdk&) = delete;
    Dpdk& operator=(const Dpdk&) = delete;
    ~Dpdk();

    /// Gives the calling thread a cache of buffers, which makes it faster, unless as many have one as were
    /// planned for. Harmless without DPDK.
    static void adopt_this_thread();

    /// Ports share a pool where they can, so that a worker goes on reusing the few buffers that are in its
    /// CPU's cache.
    [[nodiscard]] rte_mempool& pool(const PoolKind& kind) const { return *pools_.at(kind); }

    /// To be held while making, starting, stopping or removing a device: DPDK's tables have no lock, and
    /// each worker does that for its own ports.
    [[nodiscard]] std::mutex& device_mutex() { return running_ ? running_->device_mutex_ : device_mutex_; }

private:
    Dpdk* running_ = nullptr;  ///< Null if this one has started DPDK.
    std::map<PoolKind, rte_mempool*> pools_;
    std::mutex device_mutex_;
};

}  // namespace braid::ports
