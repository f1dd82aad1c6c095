// Notices a daemon that is frozen. One that has ended needs no watch: every libbraid call reports that.
#pragma once

#include <chrono>
#include <optional>

namespace braid::nccl {

using Clock = std::chrono::steady_clock;

class DaemonWatch {
public:
    void note_progress() { idle_since_.reset(); }

    /// Only reads the clock, until nothing has moved for some seconds. Then asks whether the daemon
    /// still answers, and throws if it does not.
    void note_idle();

private:
    std::optional<Clock::time_point> idle_since_;
};

}  // namespace braid::nccl
