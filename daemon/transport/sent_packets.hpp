// A path's unacknowledged packets, and the detection of their loss.
#pragma once

#include <algorithm>
#include <utility>

#include "base/queue.hpp"
#include "daemon/wire/frames.hpp"

namespace braid::transport {

/// What a packet carried. The stream is named by its id, and may have gone by the time the answer comes.
struct SentFrame {
    enum class Kind : std::uint8_t { ping, mtu_probe, data, stream_state, multicast_probe };

    Kind kind = Kind::ping;
    bool multicast = false;
    StreamId stream{};
    Range range;  ///< Data: its offsets. Stream state: `begin` is its revision.
};

struct Outcome {
    SentFrame frame;
    bool delivered = false;
};

struct SentPacket {
    PacketNumber number;
    Instant sent_at{};
    Instant expected_at{};  ///< When its acknowledgement should come, by the path's estimates.
    SentFrame frame;
    std::uint32_t size = 0;
    bool handed_back = false;  ///< Its frame was reported as lost, though the packet may yet arrive.
    bool settled = false;
};

class SentPackets {
public:
    /// A later packet must be acknowledged before an earlier one counts as lost. Calls `settle(packet,
    /// delivered)` for each packet whose fate is now known.
    template <class Settle>
    void on_ack(const wire::AckFrame& ack, Settle&& settle) {
        const auto ranges = ack.ranges();
        auto range = ranges.begin();
        for (std::size_t index = 0; index < packets_.size() && packets_[index].number <= ack.newest();
             ++index) {
            SentPacket& packet = packets_[index];
            while (range->end <= packet.number.value) ++range;
            if (!packet.settled && range->begin <= packet.number.value) conclude(packet, true, settle);
        }
        acked_below_ = std::max(acked_below_, ack.newest() + 1);
    }

    /// By RFC 9002's packet and time thresholds.
    template <class Settle>
    void detect_losses(Duration loss_delay, Instant now, Settle&& settle) {
        loss_due_at_ = never;
        for (; !packets_.empty(); packets_.pop()) {
            SentPacket& packet = packets_[0];
            if (packet.settled) continue;
            if (packet.number >= acked_below_) break;
            if (acked_below_ - packet.number <= reordering_allowed && now < packet.sent_at + loss_delay) {
                loss_due_at_ = packet.sent_at + loss_delay;
                break;
            }
            conclude(packet, false, settle);
        }
    }

    /// Calls `visit(frame)` for what is still on its way and has not been handed back before.
    template <class Visit>
    void hand_back(Visit&& visit) {
        for (std::size_t index = 0; index < packets_.size(); ++index) {
            SentPacket& packet = packets_[index];
            if (!packet.settled && !std::exchange(packet.handed_back, true)) visit(packet.frame);
        }
    }

    /// For a path that is down, whose probes would otherwise pile up. Their frame was handed back.
    void keep_newest(std::size_t count) {
        while (packets_.size() > count) {
            if (const SentPacket packet = packets_.pop(); !packet.settled) bytes_ -= packet.size;
        }
    }

    void add(const SentPacket& packet) {
        packets_.push(packet);
        bytes_ += packet.size;
    }

    [[nodiscard]] Bytes bytes() const { return bytes_; }
    [[nodiscard]] Instant loss_due_at() const { return loss_due_at_; }

    /// When the oldest packet should have been acknowledged, unless it was handed back.
    [[nodiscard]] Instant oldest_expected_at() const {
        return packets_.empty() || packets_[0].handed_back ? never : packets_[0].expected_at;
    }

private:
    static constexpr std::uint64_t reordering_allowed = 3;

    template <class Settle>
    void conclude(SentPacket& packet, bool delivered, Settle& settle) {
        packet.settled = true;
        bytes_ -= packet.size;
        settle(packet, delivered);
    }

    Queue<SentPacket> packets_;
    Bytes bytes_ = 0;
    PacketNumber acked_below_;
    Instant loss_due_at_ = never;
};

}  // namespace braid::transport
