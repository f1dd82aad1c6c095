#include "daemon/runtime/signals.hpp"

#include "daemon/runtime/clock.hpp"

namespace braid::runtime {
namespace {

bool asks_to_stop(int signal) {
    return signal == SIGTERM || signal == SIGINT;
}

}  // namespace

Signals::Signals() {
    std::signal(SIGPIPE, SIG_IGN);
    sigemptyset(&handled_);
    for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&handled_, signal);
    ::pthread_sigmask(SIG_BLOCK, &handled_, nullptr);
}

Signals::Request Signals::wait() const {
    while (true) {
        const int signal = ::sigwaitinfo(&handled_, nullptr);
        if (signal == SIGHUP) return Request::reload;
        if (asks_to_stop(signal)) return Request::stop;
    }
}

bool Signals::wait_for_stop(Duration timeout) const {
    const timespec limit = to_timespec(timeout);
    return asks_to_stop(::sigtimedwait(&handled_, nullptr, &limit));
}

}  // namespace braid::runtime
