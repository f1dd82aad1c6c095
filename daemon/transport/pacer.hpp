#pragma once

#include <algorithm>

#include "base/rate.hpp"

namespace braid::transport {

/// Spreads packets over time, in bursts: a burst is sent ahead of its time, and the next waits it out.
class Pacer {
public:
    struct Pace {
        Rate rate;
        Duration burst{};     ///< How far ahead a burst reaches.
        Duration catch_up{};  ///< How much lost time is made good.
    };

    [[nodiscard]] Instant next_burst_at() const { return paid_until_; }

    /// Zero before the next burst is due, and then at least one byte.
    [[nodiscard]] Bytes budget(const Pace& pace, Instant now) const {
        if (now < paid_until_) return 0;
        return std::max<Bytes>(1, pace.rate * (now + pace.burst - start(pace, now)));
    }

    void on_sent(Bytes size, const Pace& pace, Instant now) {
        paid_until_ = start(pace, now) + size / pace.rate;
    }

    /// What is still owed is paid at a rate that is `factor` times the old one.
    void speed_up(double factor, Instant now) {
        if (paid_until_ > now) paid_until_ = now + scaled(paid_until_ - now, 1 / factor);
    }

    void rest(Duration duration, Instant from) { paid_until_ = std::max(paid_until_, from) + duration; }

private:
    [[nodiscard]] Instant start(const Pace& pace, Instant now) const {
        return std::max(paid_until_, now - pace.catch_up);
    }

    Instant paid_until_{};
};

}  // namespace braid::transport
