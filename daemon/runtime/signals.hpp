#pragma once

#include <csignal>
#include <cstdint>

#include "base/time.hpp"

namespace braid::runtime {

/// Holds signals back until the main thread asks. Make it before any other thread, which then inherits that.
class Signals {
public:
    enum class Request : std::uint8_t { stop, reload };

    Signals();

    [[nodiscard]] Request wait() const;

    /// True if SIGTERM or SIGINT came in time.
    [[nodiscard]] bool wait_for_stop(Duration timeout) const;

private:
    sigset_t handled_{};
};

}  // namespace braid::runtime
