#pragma once

#include <optional>

#include "base/time.hpp"

namespace braid::transport {

/// How long our packets queue on their way out. The round trip alone would count the peer's queue too, and
/// let one direction starve the other.
class QueueGauge {
public:
    /// `one_way` is arrival by the peer's clock less departure by ours.
    Duration measure(Duration round_trip, Duration one_way, Instant now);

    /// If no round trip has come within `margin` of the base for seconds, the shortest of them becomes the
    /// base. Returns how much lower the queue then reads.
    std::optional<Duration> expire_base(Duration margin, Instant now);
    /// Undoes that, and puts off the next expiry. Returns how much higher the queue then reads.
    Duration restore_base(Instant now);

    [[nodiscard]] Duration base_round_trip() const { return base_.round_trip; }
    /// The peer's clock less ours, if both directions are equally long.
    [[nodiscard]] Duration clock_offset() const { return base_.one_way - base_.round_trip / 2; }

private:
    struct Delays {
        Duration round_trip{};
        Duration one_way{};
    };

    Delays base_;
    Delays raised_by_;
    std::optional<Delays> shortest_;  ///< Since the base was last confirmed.
    Instant measured_at_{};
    Instant expires_at_ = never;
};

}  // namespace braid::transport
