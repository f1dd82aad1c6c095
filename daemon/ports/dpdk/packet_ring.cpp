#include "daemon/ports/dpdk/packet_ring.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>

namespace braid::ports {
namespace {

constexpr Duration tolerated_stall = 10ms;
/// Slow links get the rings of this one, since small packets take a whole slot too.
constexpr Rate slowest_ring_rate = Rate::gigabits(2.5);
/// About what one core gets through a packet socket. The rings are locked memory, so no more than that.
constexpr Rate fastest_ring_rate = Rate::gigabits(7.5);
constexpr std::size_t max_slots = 4096;

/// The kernel rounds a block up to a power of two, so a block should end just below one.
constexpr std::size_t preferred_block_bytes = 256 * kibibyte;
/// Where the kernel puts a received frame's IP header.
constexpr std::size_t slot_overhead_bytes = TPACKET_ALIGN(TPACKET2_HDRLEN + 16);

/// Shorter than an Ethernet header: the kernel then skips the frame, without a word in its log.
constexpr std::uint32_t spoiled_length = 1;

constexpr std::size_t divide_up(std::size_t number, std::size_t divisor) {
    return (number + divisor - 1) / divisor;
}

}  // namespace

std::size_t slot_bytes_for(std::size_t mtu) {
    return divide_up(mtu + slot_overhead_bytes, kibibyte) * kibibyte;
}

RingShape ring_shape_for(std::size_t mtu, Rate link_speed, std::size_t page_bytes) {
    const Rate rate = link_speed == Rate{} ? fastest_ring_rate
                                           : std::clamp(link_speed, slowest_ring_rate, fastest_ring_rate);
    const std::size_t wanted_slots = std::min<std::size_t>(rate * tolerated_stall / mtu, max_slots);

    // The driver assumes that slots follow each other with no gap between blocks.
    const std::size_t slot_bytes = slot_bytes_for(mtu);
    const std::size_t smallest_block = std::lcm(slot_bytes, page_bytes);
    const std::size_t block_bytes =
        std::max(smallest_block, preferred_block_bytes / smallest_block * smallest_block);
    const std::size_t slots_per_block = block_bytes / slot_bytes;
    return {slot_bytes, block_bytes, divide_up(wanted_slots, slots_per_block) * slots_per_block};
}

std::size_t ReceiveRing::read_stamps(std::span<Duration> stamps) const {
    std::size_t count = 0;
    for (std::size_t offset = next_offset_; count < stamps.size(); ++count) {
        auto& frame = *reinterpret_cast<tpacket2_hdr*>(&memory_[offset]);
        if ((std::atomic_ref{frame.tp_status}.load(std::memory_order_acquire) & TP_STATUS_USER) == 0) break;
        stamps[count] = std::chrono::seconds{frame.tp_sec} + Duration{frame.tp_nsec};
        offset += slot_bytes_;
        if (offset == memory_.size()) offset = 0;
    }
    return count;
}

TransmitRing::TransmitRing(std::span<std::byte> memory, std::size_t slot_bytes, std::function<void()> kick)
    : memory_(memory), slot_bytes_(slot_bytes), slots_(memory.size() / slot_bytes), kick_(std::move(kick)) {}

void TransmitRing::on_filled(std::size_t count) {
    for (; count > 0; --count) queued_bytes_ += slot(next_++).tp_len;
    oldest_at_last_kick_ = oldest_;
}

void TransmitRing::advance() {
    forget_departed();
    while (has_refused_frames()) {
        if (oldest_ == oldest_at_last_kick_) {
            // The interface's queue is full, and one of ours leaving will make space.
            if (state(oldest_) != TP_STATUS_SEND_REQUEST) return;
            // The kernel did not even skip it, so the interface is down. One try per call is enough.
            if (!spoil_oldest()) return kick_();
        }
        oldest_at_last_kick_ = oldest_;
        kick_();
        forget_departed();
    }
}

std::size_t TransmitRing::room() const {
    if (queued_bytes_ >= max_queued_bytes || has_refused_frames()) return 0;
    const std::size_t free_slots = slots_ / 2 - std::min<std::size_t>(next_ - oldest_, slots_ / 2);
    return std::min(free_slots, divide_up(max_queued_bytes - queued_bytes_, slot_bytes_));
}

// The kernel takes frames in order, so the newest one tells.
bool TransmitRing::has_refused_frames() const {
    return oldest_ != next_ && state(next_ - 1) == TP_STATUS_SEND_REQUEST;
}

tpacket2_hdr& TransmitRing::slot(std::uint64_t number) const {
    return *reinterpret_cast<tpacket2_hdr*>(&memory_[number % slots_ * slot_bytes_]);
}

std::uint32_t TransmitRing::state(std::uint64_t number) const {
    // The other bits tell of time stamps.
    constexpr std::uint32_t state_bits = TP_STATUS_SEND_REQUEST | TP_STATUS_SENDING;
    return std::atomic_ref{slot(number).tp_status}.load(std::memory_order_acquire) & state_bits;
}

void TransmitRing::forget_departed() {
    while (oldest_ != next_ && state(oldest_) == TP_STATUS_AVAILABLE) queued_bytes_ -= slot(oldest_++).tp_len;
}

/// False if it was spoiled already.
bool TransmitRing::spoil_oldest() {
    const std::uint32_t length = std::exchange(slot(oldest_).tp_len, spoiled_length);
    queued_bytes_ -= length - spoiled_length;
    return length != spoiled_length;
}

}  // namespace braid::ports
