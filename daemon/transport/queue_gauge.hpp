#pragma once

#include <algorithm>

#include "base/time.hpp"

namespace braid::transport {

/// How long our packets queue on their way out. The round trip alone would count the peer's queue too, and
/// let one direction starve the other.
class QueueGauge {
public:
    /// `one_way` is arrival by the peer's clock less departure by ours.
    Duration measure(Duration round_trip, Duration one_way) {
        base_round_trip_ = measured_ ? std::min(base_round_trip_, round_trip) : round_trip;
        measured_ = true;
        // Neither direction's queue can be negative, which pins down the clocks' offset as they drift.
        base_one_way_ = std::clamp(base_one_way_, one_way - (round_trip - base_round_trip_), one_way);
        return one_way - base_one_way_;
    }

    [[nodiscard]] Duration base_round_trip() const { return base_round_trip_; }

private:
    Duration base_round_trip_{};
    Duration base_one_way_{};
    bool measured_ = false;
};

}  // namespace braid::transport
