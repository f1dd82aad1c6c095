// Notices a daemon that is frozen. One that has ended needs no watch: every libbraid call reports that.
#pragma once

#include <atomic>
#include <braid/braid.hpp>
#include <chrono>
#include <optional>

namespace braid::aids {

class DaemonWatch {
public:
    void note_progress() { idle_since_.reset(); }

    /// Only reads the clock, until nothing has moved for some seconds. Then asks whether the daemon
    /// still answers, and throws braid::Error if it does not.
    void note_idle(const Options& options = {}) {
        const Clock::time_point now = Clock::now();
        if (!idle_since_) idle_since_ = now;
        if (now - *idle_since_ < probe_interval || now < next_probe.load()) return;

        next_probe = now + probe_interval;
        for (int unanswered = 1; is_silent(options); ++unanswered) {
            if (unanswered == unanswered_probes_to_fail) throw Error();
        }
    }

private:
    using Clock = std::chrono::steady_clock;

    static constexpr std::chrono::seconds probe_interval{5};
    /// Each takes libbraid's 5 s, so a job outlasts a daemon that stalls for less than 15 s.
    static constexpr int unanswered_probes_to_fail = 3;
    /// For the whole process: behind one late rank, hundreds of streams may be idle.
    static inline std::atomic<Clock::time_point> next_probe;

    static bool is_silent(const Options& options) {
        const braid_host* host = braid_query(&options);
        if (host == nullptr) return errno == ETIMEDOUT;
        braid_free_host(host);
        return false;
    }

    std::optional<Clock::time_point> idle_since_;
};

}  // namespace braid::aids
