#include "ipc/poller.hpp"

#include <sys/epoll.h>

#include <array>
#include <span>

#include "ipc/failure.hpp"

namespace braid::ipc {

Poller::Watch::Watch(Poller& poller, int descriptor, std::uint32_t events, Handler handler)
    : poller_(poller), descriptor_(descriptor), key_(poller.next_key_++) {
    poller_.handlers_.emplace(key_, std::move(handler));
    epoll_event event{.events = events, .data = {.u64 = key_}};
    if (::epoll_ctl(poller_.epoll_.get(), EPOLL_CTL_ADD, descriptor_, &event) != 0) {
        poller_.handlers_.erase(key_);
        throw Failure::of_system_call("cannot watch a socket");
    }
}

Poller::Watch::~Watch() {
    ::epoll_ctl(poller_.epoll_.get(), EPOLL_CTL_DEL, descriptor_, nullptr);
    poller_.handlers_.erase(key_);
}

Poller::Poller() : epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
    if (!epoll_) throw Failure::of_system_call("cannot make an epoll descriptor");
}

bool Poller::dispatch(int timeout_ms) {
    std::array<epoll_event, 64> events;
    const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
    if (count <= 0) return false;

    for (const epoll_event& event : std::span(events).first(count)) {
        const auto found = handlers_.find(std::uint64_t{event.data.u64});
        if (found == handlers_.end()) continue;
        const Handler handler = found->second;  // A copy, which survives the end of its watch.
        handler(event.events);
    }
    return true;
}

}  // namespace braid::ipc
