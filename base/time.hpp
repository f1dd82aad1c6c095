#pragma once

#include <chrono>

namespace braid {

using namespace std::chrono_literals;

using Duration = std::chrono::nanoseconds;

/// Has no now(): time is always passed in, so that the simulator can supply it.
struct GivenClock {
    using duration = Duration;
};

using Instant = std::chrono::time_point<GivenClock, Duration>;

/// For work that takes long enough that one reading of the time would go stale. May be null.
using ReadClock = Instant (*)();

inline constexpr Instant never = Instant::max();

constexpr double to_seconds(Duration duration) {
    return std::chrono::duration<double>(duration).count();
}

constexpr Duration scaled(Duration duration, double factor) {
    return Duration{static_cast<Duration::rep>(static_cast<double>(duration.count()) * factor)};
}

}  // namespace braid
