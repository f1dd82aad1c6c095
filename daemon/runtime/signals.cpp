#include "daemon/runtime/signals.hpp"

#include <spdlog/spdlog.h>

#include "daemon/runtime/clock.hpp"

namespace braid::runtime {
namespace {

bool asks_to_stop(int signal) {
    if (signal == SIGHUP) spdlog::warn("SIGHUP ignored: restart the daemon to change its configuration");
    return signal == SIGTERM || signal == SIGINT;
}

}  // namespace

Signals::Signals() {
    std::signal(SIGPIPE, SIG_IGN);
    sigemptyset(&handled_);
    for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&handled_, signal);
    ::pthread_sigmask(SIG_BLOCK, &handled_, nullptr);
}

void Signals::wait_for_stop() const {
    while (!asks_to_stop(::sigwaitinfo(&handled_, nullptr))) continue;
}

bool Signals::wait_for_stop(Duration timeout) const {
    const timespec limit = to_timespec(timeout);
    return asks_to_stop(::sigtimedwait(&handled_, nullptr, &limit));
}

}  // namespace braid::runtime
