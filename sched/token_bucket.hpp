#pragma once

#include <optional>

#include "base/rate.hpp"

namespace braid::sched {

/// Holds a sender to a limit, in chunks that are worth a burst. With no limit it allows everything.
class TokenBucket {
public:
    void set_limit(std::optional<Rate> limit, Instant now) {
        balance_ = limit_ ? balance_at(now) : 0;
        updated_at_ = now;
        limit_ = limit;
    }

    [[nodiscard]] Instant ready_at() const {
        return limit_ && balance_ < 0 ? updated_at_ + static_cast<Bytes>(-balance_) / *limit_ : Instant{};
    }

    /// Whether it is the limit that has been holding the sender back.
    [[nodiscard]] bool limited_lately(Instant now) const {
        return limit_ && std::max(ready_at(), emptied_at_ + 5 * memory) > now;
    }

    /// How much of `wanted` may leave now.
    [[nodiscard]] Bytes allowed(Bytes wanted, Instant now) const {
        if (!limit_) return wanted;
        if (now < ready_at()) return 0;
        return std::min(wanted, std::max(*limit_ * chunk_time, smallest_chunk));
    }

    void take(Bytes size, Instant now) {
        if (!limit_) return;
        balance_ = balance_at(now) - static_cast<double>(size);
        updated_at_ = std::max(updated_at_, now);
        if (balance_ < 0) emptied_at_ = now;
    }

private:
    static constexpr Duration chunk_time = 1ms;
    static constexpr Bytes smallest_chunk = 512;
    /// A sender that was stalled for this long loses nothing.
    static constexpr Duration memory = 10ms;

    [[nodiscard]] double balance_at(Instant now) const {
        const double per_second = limit_.value_or(Rate{}).bits_per_second() / 8;
        const double earned = per_second * to_seconds(std::max(now, updated_at_) - updated_at_);
        return std::min(balance_ + earned, per_second * to_seconds(memory));
    }

    std::optional<Rate> limit_;
    double balance_ = 0;
    Instant updated_at_{};
    Instant emptied_at_{};
};

}  // namespace braid::sched
