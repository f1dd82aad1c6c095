#pragma once

#include <ctime>

#include "base/time.hpp"

namespace braid::ports {

/// Turns the kernel's receive timestamps into how long each packet has waited.
///
/// They are by the wall clock, which can be set. A packet that was stamped before a step would seem to have
/// waited that much longer, and so to have crossed its path in no time. Such a wait counts as zero.
class StampClock {
public:
    /// Beyond any stall that a stream outlives. A stamp that seems older is by some other clock.
    static constexpr Duration longest_wait = 10min;

    static constexpr Duration since_epoch(const timespec& time) {
        return std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec};
    }

    StampClock() : StampClock(read_lead()) {}
    /// `lead` is that of the wall clock over the monotonic one, which changes only at a step.
    explicit StampClock(Duration lead) : lead_(lead) {}

    /// Once for each burst, after its stamps were taken.
    void read() {
        const Duration wall_time = read_clock(CLOCK_REALTIME);
        const Duration lead = read_lead();
        // The kernel's tick may have come between the two readings.
        set(wall_time, lead == lead_ ? lead : read_lead());
    }

    void set(Duration wall_time, Duration lead) {
        now_ = wall_time;
        if (lead != lead_) stepped_at_ = wall_time;
        lead_ = lead;
    }

    /// Until the last reading. Zero for a stamp of zero, which is none.
    [[nodiscard]] Duration waited_since(Duration stamp) const {
        const bool plausible = stamp > stepped_at_ && stamp <= now_ && now_ - stamp <= longest_wait;
        return plausible ? now_ - stamp : Duration{};
    }

private:
    static Duration read_clock(clockid_t clock) {
        timespec time{};
        ::clock_gettime(clock, &time);
        return since_epoch(time);
    }

    /// The coarse clocks are two values that the kernel stores together, so this is exact and reads no timer.
    static Duration read_lead() {
        return read_clock(CLOCK_REALTIME_COARSE) - read_clock(CLOCK_MONOTONIC_COARSE);
    }

    Duration lead_;
    Duration now_{};
    Duration stepped_at_{};
};

}  // namespace braid::ports
