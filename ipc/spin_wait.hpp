#pragma once

#include <sched.h>

#include "base/spin_policy.hpp"

namespace braid {

inline Instant steady_now() {
    return Instant{std::chrono::steady_clock::now().time_since_epoch()};
}

/// For a thread that spins whether we like it or not: lets others have the core, unless they would keep it.
inline void yield_unless_displaced(SpinPolicy& policy) {
    const Instant before = steady_now();
    if (!policy.should_spin(before)) return;
    ::sched_yield();
    const Instant now = steady_now();
    if (policy.on_yielded(now - before, now)) policy.on_arrived();
}

/// Stays awake until `ready()`, if `policy` thinks that worth it, and lets other threads have the core
/// meanwhile. False if the caller must sleep after all.
template <class Ready>
bool spin_until(SpinPolicy& policy, const Ready& ready, Duration longest = SpinPolicy::longest_spin) {
    const Instant began = steady_now();
    if (!policy.should_spin(began)) return false;
    for (Instant now = began; now - began < longest;) {
        ::sched_yield();
        const Instant before = std::exchange(now, steady_now());
        if (!policy.on_yielded(now - before, now)) return ready();
        if (ready()) return policy.on_arrived(), true;
    }
    policy.on_missed();
    return false;
}

}  // namespace braid
