#pragma once

#include "daemon/wire/frames.hpp"

namespace braid::transport {

/// Which of a path's packets have arrived, and when to say so.
class AckTracker {
public:
    static constexpr Duration max_ack_delay = 1ms;

    enum class Urgency : std::uint8_t { none, soon, now };

    /// False for a packet that came before, or is too old to tell.
    bool add(PacketNumber number, Urgency urgency, bool congestion_marked, Instant now);

    [[nodiscard]] PacketNumber newest() const { return newest_; }
    [[nodiscard]] Instant ack_due_at() const { return ack_due_at_; }
    void repeat_ack(Instant now) {
        if (!received_.empty()) ack_due_at_ = now;
    }
    wire::AckFrame take_ack(Instant now);

private:
    RangeSet received_;
    PacketNumber oldest_known_;
    PacketNumber newest_;
    Instant newest_at_{};
    Instant ack_due_at_ = never;
    std::size_t unacknowledged_ = 0;
    std::uint32_t congestion_marks_ = 0;
};

}  // namespace braid::transport
