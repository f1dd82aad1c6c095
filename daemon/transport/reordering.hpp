#pragma once

#include <algorithm>

#include "daemon/wire/frames.hpp"

namespace braid::transport {

/// Notices packets that were given up for lost and arrived after all, and widens the time that a later packet
/// may overtake an earlier one. It follows RACK's reordering window (RFC 8985, section 6.2), but doubles, and
/// may exceed the round trip, since a NIC's queues can differ by far more than a LAN's round trip.
class Reordering {
public:
    void on_lost(Range numbers, Instant now) {
        lost_.insert(numbers);
        if (lost_.ranges().size() > wire::AckFrame::max_ranges) lost_.erase(lost_.ranges().front());
        lost_below_ = std::max(lost_below_, numbers.end);
        forget_at_ = now + loss_memory;
    }

    /// Returns how many of the lost it acknowledges.
    std::size_t on_ack(const wire::AckFrame& ack, Instant now) {
        if (now >= narrow_at_) window_ = {};
        if (now >= forget_at_) lost_.clear();
        std::size_t found = 0;
        std::uint64_t newest_end = 0;
        std::span<const Range> lost = lost_.ranges();
        for (std::span<const Range> acknowledged = ack.ranges(); !lost.empty() && !acknowledged.empty();) {
            const Range both{std::max(lost.front().begin, acknowledged.front().begin),
                             std::min(lost.front().end, acknowledged.front().end)};
            if (!both.empty()) {
                found += both.size();
                newest_end = both.end;
            }
            auto& ended = lost.front().end == both.end ? lost : acknowledged;
            ended = ended.subspan(1);
        }
        if (found == 0) return 0;
        for (const Range acknowledged : ack.ranges()) lost_.erase(acknowledged);
        if (newest_end > judged_anew_from_) widen(now);
        return found;
    }

    /// Zero while the path keeps its order.
    [[nodiscard]] Duration window() const { return window_; }

private:
    static constexpr Duration narrowest = 500us;
    /// Real losses are repaired this much later.
    static constexpr Duration widest = 8ms;
    static constexpr Duration lifetime = 10s;
    static constexpr Duration loss_memory = 50ms;

    void widen(Instant now) {
        window_ = std::clamp(2 * window_, narrowest, widest);
        narrow_at_ = now + lifetime;
        judged_anew_from_ = lost_below_;
    }

    RangeSet lost_;
    std::uint64_t lost_below_ = 0;
    std::uint64_t judged_anew_from_ = 0;  ///< Earlier losses say nothing about the present window.
    Instant forget_at_{};
    Duration window_{};
    Instant narrow_at_{};
};

}  // namespace braid::transport
