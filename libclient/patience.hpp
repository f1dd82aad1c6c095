#pragma once

#include <chrono>
#include <optional>

namespace braid::client {

enum class WaitResult : std::uint8_t { ready, would_block, timed_out, interrupted };

/// How long one call may wait, in all. The clock is read only once it has to.
class Patience {
public:
    using Clock = std::chrono::steady_clock;

    /// A time-out of zero means none.
    Patience(bool may_block, std::chrono::milliseconds timeout) : may_block_(may_block), timeout_(timeout) {}
    explicit Patience(Clock::time_point deadline) : deadline_(deadline) {}

    [[nodiscard]] bool may_block() const { return may_block_; }

    /// Both may return `ready` early. They take nothing from the socket, but the second may add a byte.
    WaitResult until_readable(int socket);
    WaitResult until_writable(int socket);

private:
    [[nodiscard]] bool unlimited() const { return !deadline_ && timeout_.count() == 0; }
    WaitResult poll_for(int socket, short events);

    bool may_block_ = true;
    std::chrono::milliseconds timeout_{0};
    std::optional<Clock::time_point> deadline_;
};

/// Sets errno and the last error for a wait that did not end `ready`. Returns -1.
int fail_wait(WaitResult result);

}  // namespace braid::client
