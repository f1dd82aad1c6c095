// The rings that a packet socket shares with the kernel (TPACKET_V2).
#pragma once

#include <linux/if_packet.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "base/rate.hpp"

namespace braid::ports {

/// The size of each of the two rings.
struct RingShape {
    std::size_t slot_bytes = 0;
    std::size_t block_bytes = 0;
    std::size_t slots = 0;

    [[nodiscard]] std::size_t bytes() const { return slots * slot_bytes; }
};

/// A slot for frames up to `mtu`, with the kernel's header.
std::size_t slot_bytes_for(std::size_t mtu);

/// Deep enough to receive through a stall of 10 ms. A `link_speed` of zero is unknown.
RingShape ring_shape_for(std::size_t mtu, Rate link_speed, std::size_t page_bytes);

/// Follows DPDK's af_packet driver through the receive ring, for the timestamps, which it leaves behind.
class ReceiveRing {
public:
    ReceiveRing(std::span<std::byte> memory, std::size_t slot_bytes)
        : memory_(memory), slot_bytes_(slot_bytes) {}

    /// When the frames that the driver will take next arrived, by the wall clock. Returns how many it wrote.
    /// To be called first, since the kernel may reuse a slot as soon as the driver has read it.
    std::size_t read_stamps(std::span<Duration> stamps) const;

    /// The driver has taken this many more frames.
    void on_taken(std::size_t count) {
        if (count > 0) next_offset_ = (next_offset_ + count * slot_bytes_) % memory_.size();
    }

private:
    std::span<std::byte> memory_;
    std::size_t slot_bytes_;
    std::size_t next_offset_ = 0;
};

/// Follows the frames that DPDK's af_packet driver puts in the transmit ring. Left alone, the driver blocks
/// when the ring is full, and a frame that the kernel refuses holds up all later ones, perhaps for ever.
class TransmitRing {
public:
    /// More than this in the interface's queue would only add delay.
    static constexpr Bytes max_queued_bytes = 512 * kibibyte;

    /// `kick` asks the kernel to send what the ring holds.
    TransmitRing(std::span<std::byte> memory, std::size_t slot_bytes, std::function<void()> kick);

    /// The driver has filled this many more slots, and has kicked.
    void on_filled(std::size_t count);

    /// Forgets the frames that have left, and offers refused ones again once there may be space for them.
    /// One that is refused with none of ours ahead of it is dropped. Kicks only if one was refused.
    void advance();

    /// How many more frames may be queued, as of the last advance().
    [[nodiscard]] std::size_t room() const;
    [[nodiscard]] bool has_refused_frames() const;

private:
    [[nodiscard]] tpacket2_hdr& slot(std::uint64_t number) const;
    [[nodiscard]] std::uint32_t state(std::uint64_t number) const;
    void forget_departed();
    bool spoil_oldest();

    std::span<std::byte> memory_;
    std::size_t slot_bytes_;
    std::size_t slots_;
    std::function<void()> kick_;
    std::uint64_t oldest_ = 0;  ///< Frames are numbered from the start: this one has not left yet.
    std::uint64_t next_ = 0;
    std::uint64_t oldest_at_last_kick_ = 0;
    Bytes queued_bytes_ = 0;
};

}  // namespace braid::ports
