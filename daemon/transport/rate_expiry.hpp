#pragma once

#include <algorithm>

#include "base/time.hpp"

namespace braid::transport {

/// Says when a low rate needs a probe. A path that is thought slow gets too few bytes of a short message to
/// show that it no longer is. Only time in which it is passed over counts, so a pause costs it nothing.
class RateExpiry {
public:
    /// The path has been held back by its rate, or probed.
    void on_tested() { ticks_ = 0; }

    /// There were bytes to send, and much faster paths to take them.
    void on_passed_over(Instant now) {
        if (now < next_tick_at_ || expired()) return;
        next_tick_at_ = now + tick;
        ++ticks_;
    }

    /// A shaper lets a lone probe through at once, so each new start makes the next one wait longer.
    void on_restarted() { lifetime_ticks_ = std::min(2 * lifetime_ticks_, longest_lifetime_ticks); }

    [[nodiscard]] bool expired() const { return ticks_ >= lifetime_ticks_; }

private:
    static constexpr Duration tick = 100ms;
    static constexpr int longest_lifetime_ticks = 320;

    int lifetime_ticks_ = 10;
    int ticks_ = 0;
    Instant next_tick_at_{};
};

}  // namespace braid::transport
