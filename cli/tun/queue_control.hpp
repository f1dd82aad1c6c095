#pragma once

#include <cstddef>
#include <cstdint>

#include "base/queue.hpp"
#include "base/time.hpp"

namespace braid::tun {

/// Keeps TCP from filling a send ring, which under a low cap holds seconds of traffic. It follows CoDel
/// (RFC 8289), but drops arriving packets, since those in the ring are out of reach.
class QueueControl {
public:
    static constexpr Duration target = 5ms;
    static constexpr Duration interval = 100ms;
    /// Two of the largest packets: with less, one drop could leave the link idle.
    static constexpr std::size_t harmless_bytes = 128 * 1024;

    /// Whether to add `bytes` to a ring that holds `unacknowledged`. If so, it counts them as added.
    bool admit(std::size_t bytes, std::size_t unacknowledged, Duration round_trip, Instant now);

private:
    static constexpr Duration mark_spacing = 1ms;

    struct Mark {
        std::uint64_t end = 0;
        Instant added;
    };

    Duration oldest_age(std::size_t unacknowledged, Instant now);
    bool should_drop(bool too_long, Instant now);

    Queue<Mark> marks_;
    std::uint64_t added_bytes_ = 0;
    Instant next_drop_ = never;
    Instant last_drop_ = Instant::min();
    unsigned drops_ = 0;
};

}  // namespace braid::tun
