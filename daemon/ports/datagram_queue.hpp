#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "daemon/engine/port.hpp"
#include "daemon/ports/dpdk_types.hpp"
#include "daemon/ports/frame.hpp"

namespace braid::ports {

/// Datagrams in and out of one DPDK queue, in bursts. Owns each buffer that the driver does not.
/// The calls mean what engine::Port's do, and need a started device.
class DatagramQueue {
public:
    static constexpr std::size_t max_held_buffers = 2 * engine::max_burst;

    DatagramQueue(std::uint16_t device_id, rte_mempool& pool) : device_id_(device_id), pool_(pool) {}
    DatagramQueue(const DatagramQueue&) = delete;
    DatagramQueue& operator=(const DatagramQueue&) = delete;
    ~DatagramQueue();

    void set_identity(const MacAddress& mac, Ipv4Address address) { framer_ = Framer{{address, mac}}; }

    std::span<const engine::Datagram> receive();
    std::size_t room();
    std::span<std::byte> append(const Neighbour& to, std::size_t size);

    /// Returns how many frames the driver took. The rest stay, for the next flush.
    std::size_t flush();
    void drop_unsent();
    [[nodiscard]] std::size_t unsent() const { return unsent_.count; }

private:
    struct Buffers {
        std::array<rte_mbuf*, engine::max_burst> slots{};
        std::size_t count = 0;

        void free_all();
    };

    std::uint16_t device_id_;
    rte_mempool& pool_;
    Framer framer_;
    Buffers received_;
    Buffers spare_;  ///< A stack: the top ones were freed last, so they are still in the CPU's cache.
    Buffers unsent_;
    std::array<engine::Datagram, engine::max_burst> datagrams_;
};

}  // namespace braid::ports
