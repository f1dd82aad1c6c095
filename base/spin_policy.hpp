#pragma once

#include <algorithm>
#include <utility>

#include "base/time.hpp"

namespace braid {

/// Whether a thread that expects a small message stays awake for it. Each thread has its own.
///
/// A sleep and a wake take tens of microseconds, and a message that crosses three processes would pay for
/// each. Staying awake is wrong in two cases, and both show: the message does not come in time, or the core
/// is wanted. A thread that has yielded to a busy one waits out its whole time slice, where a sleeper
/// preempts it.
class SpinPolicy {
public:
    /// Longer than a round trip over a switch, and short enough to cost little when it is in vain.
    static constexpr Duration longest_spin = 200us;

    /// At the start of a wait.
    [[nodiscard]] bool should_spin(Instant now) {
        if (waits_to_skip_ > 0) return --waits_to_skip_, false;
        return !core_is_wanted(now);
    }

    [[nodiscard]] bool core_is_wanted(Instant now) const { return now < resume_at_; }

    void on_arrived() {
        misses_ = 0;
        gains_ = std::min(gains_ + 1, gains_worth_a_slice);
    }
    /// Every other wait may be a long one, as where a client thinks between an answer and its next question.
    void on_missed() {
        misses_ = std::min(misses_ + 1, most_misses);
        waits_to_skip_ = (1U << (misses_ - 1)) - 1;
    }

    /// After each yield. False if another thread kept the core, and this one should now sleep instead.
    [[nodiscard]] bool on_yielded(Duration took, Instant now) {
        if (took < displaced_after) return true;
        // Once may be chance, such as a hypervisor's. Again and again, and next to no wait pays for it.
        const bool again = std::exchange(gains_, 0) < gains_worth_a_slice;
        rest_ = std::min(again ? std::max(4 * rest_, took) : took, longest_rest);
        resume_at_ = now + rest_;
        return false;
    }

private:
    static constexpr unsigned most_misses = 7;
    /// Below the kernel's shortest time slice, and above what Braid's own threads do in one turn.
    static constexpr Duration displaced_after = 500us;
    /// Each wait that ends awake saves some 10 us, and a lost time slice costs milliseconds.
    static constexpr unsigned gains_worth_a_slice = 300;
    static constexpr Duration longest_rest = 1s;

    unsigned misses_ = 0;
    unsigned waits_to_skip_ = 0;
    unsigned gains_ = 0;
    Duration rest_{};
    Instant resume_at_{};
};

}  // namespace braid
