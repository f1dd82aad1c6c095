#include "daemon_watch.hpp"

#include <atomic>
#include <braid/braid.hpp>

namespace braid::nccl {
namespace {

constexpr std::chrono::seconds probe_interval{5};

/// Each takes libbraid's 5 s, so a job outlasts a daemon that stalls for less than 15 s.
constexpr int unanswered_probes_to_fail = 3;

/// For the whole process: behind one late rank, hundreds of comms may be idle.
std::atomic<Clock::time_point> next_probe;

bool daemon_is_silent() {
    const braid_host* host = braid_query(nullptr);
    if (host == nullptr) return errno == ETIMEDOUT;
    braid_free_host(host);
    return false;
}

}  // namespace

void DaemonWatch::note_idle() {
    const Clock::time_point now = Clock::now();
    if (!idle_since_) idle_since_ = now;
    if (now - *idle_since_ < probe_interval || now < next_probe.load()) return;

    next_probe = now + probe_interval;
    for (int unanswered = 1; daemon_is_silent(); ++unanswered) {
        if (unanswered == unanswered_probes_to_fail) throw Error();
    }
}

}  // namespace braid::nccl
