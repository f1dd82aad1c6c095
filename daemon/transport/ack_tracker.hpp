#pragma once

#include "daemon/wire/frames.hpp"

namespace braid::transport {

/// Of a packet, or of several in a row.
struct Arrival {
    Bytes size = 0;
    Instant at{};  ///< In this host, however late the worker then was.
    bool congestion_marked = false;
};

/// Which of a path's packets have arrived, and when to say so.
class AckTracker {
public:
    static constexpr Duration max_ack_delay = 1ms;

    enum class Urgency : std::uint8_t {
        none,
        soon,
        once_worth_it,  ///< As `soon`, but now if so much has come that the acknowledgement costs little.
        with_answer,
        now,
    };

    /// False for a packet that came before, or is too old to tell.
    bool add(PacketNumber number, Urgency urgency, const Arrival& arrival, Instant now);
    /// The next `count` after the newest, which has just come. None is marked.
    void add_next(std::size_t count, Urgency urgency, const Arrival& arrival, Instant now);

    [[nodiscard]] std::size_t range_count() const { return received_.ranges().size(); }
    [[nodiscard]] PacketNumber newest() const { return newest_; }
    [[nodiscard]] Instant ack_due_at() const { return ack_due_at_; }
    void repeat_ack(Instant now) {
        if (!received_.empty()) ack_due_at_ = now;
    }
    wire::AckFrame take_ack(Instant now);

private:
    void plan_ack(std::size_t packets, Bytes size, Urgency urgency, Instant now);

    RangeSet received_;
    PacketNumber oldest_known_;
    PacketNumber newest_;
    /// The peer remembers when it sent only the packets that ask for an acknowledgement.
    PacketNumber newest_asking_;
    Instant newest_asking_at_{};
    Instant ack_due_at_ = never;
    std::size_t unacknowledged_ = 0;
    Bytes unacknowledged_bytes_ = 0;
    std::uint32_t congestion_marks_ = 0;
};

}  // namespace braid::transport
