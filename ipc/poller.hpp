#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>

#include "ipc/descriptor.hpp"

namespace braid::ipc {

/// Calls a handler for each descriptor that is ready. Belongs to one thread.
class Poller {
public:
    using Handler = std::function<void(std::uint32_t events)>;

    /// Watches a descriptor, which must outlive it. A handler may destroy any watch, even its own.
    class Watch {
    public:
        /// Throws Failure.
        Watch(Poller& poller, int descriptor, std::uint32_t events, Handler handler);
        Watch(const Watch&) = delete;
        Watch& operator=(const Watch&) = delete;
        ~Watch();

    private:
        Poller& poller_;
        int descriptor_;
        std::uint64_t key_;
    };

    Poller();

    /// Handles one batch of events. False if none came in `timeout_ms`, which is -1 for no limit.
    bool dispatch(int timeout_ms);

private:
    Descriptor epoll_;
    /// Keys are never reused, so an event that outlives its watch finds nothing.
    std::unordered_map<std::uint64_t, Handler> handlers_;
    std::uint64_t next_key_ = 0;
};

}  // namespace braid::ipc
