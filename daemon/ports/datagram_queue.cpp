#include "daemon/ports/datagram_queue.hpp"

#include <rte_ethdev.h>
#include <rte_mbuf.h>

#include <algorithm>
#include <cassert>

namespace braid::ports {
namespace {

/// More than any ring holds, so only a flood of others' frames reaches it. That must not keep the worker.
constexpr int max_ignored_bursts = 256;

}  // namespace

void DatagramQueue::Buffers::free_all() {
    if (count > 0) rte_pktmbuf_free_bulk(slots.data(), static_cast<unsigned>(count));
    count = 0;
}

DatagramQueue::~DatagramQueue() {
    received_.free_all();
    spare_.free_all();
    unsent_.free_all();
}

std::span<const engine::Datagram> DatagramQueue::receive() {
    std::size_t count = 0;
    for (int burst = 0; count == 0 && burst < max_ignored_bursts; ++burst) {
        received_.free_all();
        received_.count = rte_eth_rx_burst(device_id_, 0, received_.slots.data(), engine::max_burst);
        if (received_.count == 0) break;
        for (const rte_mbuf* buffer : std::span{received_.slots}.first(received_.count)) {
            const auto datagram =
                framer_.read({rte_pktmbuf_mtod(buffer, const std::byte*), buffer->data_len});
            if (datagram) datagrams_[count++] = *datagram;
        }
    }
    return std::span{datagrams_}.first(count);
}

std::size_t DatagramQueue::room() {
    const std::size_t missing = engine::max_burst - unsent_.count - spare_.count;
    if (missing > 0 &&
        rte_pktmbuf_alloc_bulk(&pool_, &spare_.slots[spare_.count], static_cast<unsigned>(missing)) == 0) {
        spare_.count += missing;
    }
    return spare_.count;
}

std::span<std::byte> DatagramQueue::append(const Neighbour& to, std::size_t size) {
    assert(spare_.count > 0);
    rte_mbuf* buffer = spare_.slots[--spare_.count];
    unsent_.slots[unsent_.count++] = buffer;

    const std::size_t frame_bytes = frame_header_bytes + size;
    char* frame = rte_pktmbuf_append(buffer, static_cast<std::uint16_t>(frame_bytes));
    assert(frame != nullptr);
    return framer_.write({reinterpret_cast<std::byte*>(frame), frame_bytes}, to);
}

std::size_t DatagramQueue::flush() {
    if (unsent_.count == 0) return 0;
    const std::size_t taken =
        rte_eth_tx_burst(device_id_, 0, unsent_.slots.data(), static_cast<std::uint16_t>(unsent_.count));
    const std::span frames = std::span{unsent_.slots}.first(unsent_.count);
    std::shift_left(frames.begin(), frames.end(), static_cast<std::ptrdiff_t>(taken));
    unsent_.count -= taken;
    return taken;
}

void DatagramQueue::drop_unsent() {
    unsent_.free_all();
}

}  // namespace braid::ports
