#pragma once

#include <algorithm>
#include <cstdint>

#include "base/time.hpp"

namespace braid::sched {

/// When a worker should run ahead of all ordinary threads: only while it would otherwise wait for its core,
/// and never for more than a bounded share of that core.
class PriorityPolicy {
public:
    static constexpr Duration interval = 10ms;

    /// Of one thread, over about an `interval` or more.
    struct Usage {
        Duration elapsed{};
        Duration ran{};
        Duration waited{};        ///< For a core, while it could have run.
        std::uint64_t turns = 0;  ///< How often it got one.
    };

    /// Whether it should be ahead from now on.
    bool observe(const Usage& usage, Instant now) {
        credit_ = std::min(credit_ + scaled(usage.elapsed, largest_share) - (ahead_ ? usage.ran : 0ns),
                           most_credit);
        // Short waits are for Braid's own clients and workers, which it would only push aside.
        const bool kept_waiting =
            usage.waited >= least_wait && usage.waited / least_mean_wait >= std::int64_t(usage.turns);
        if (now >= wanted_until_)
            evidence_ = std::clamp(evidence_ + (kept_waiting ? 4 : -1), 0, enough_evidence);
        if (kept_waiting && evidence_ == enough_evidence && now >= wanted_until_) {
            // A thread that is ahead does not wait, so only stepping back shows whether the rivals have gone.
            lease_ = now - wanted_until_ < shortest_lease
                         ? std::clamp(2 * lease_, shortest_lease, longest_lease)
                         : shortest_lease;
            wanted_until_ = now + lease_;
        }
        return ahead_ = now < wanted_until_ && credit_ > (ahead_ ? 0ns : most_credit / 2);
    }

private:
    static constexpr double largest_share = 0.75;
    static constexpr Duration most_credit = 20ms;
    static constexpr Duration least_wait = 2ms;
    static constexpr Duration least_mean_wait = 400us;
    /// Three such intervals close together. One is only a command that was started.
    static constexpr int enough_evidence = 10;
    static constexpr Duration shortest_lease = 1s;
    static constexpr Duration longest_lease = 16s;

    bool ahead_ = false;
    int evidence_ = 0;
    Duration credit_ = most_credit;
    Duration lease_{};
    Instant wanted_until_{};
};

}  // namespace braid::sched
