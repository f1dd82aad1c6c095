#pragma once

#include <csignal>

#include "base/time.hpp"

namespace braid::runtime {

/// Holds signals back until the main thread asks. Make it before any other thread, which then inherits that.
class Signals {
public:
    Signals();

    void wait_for_stop() const;

    /// True if SIGTERM or SIGINT came in time.
    [[nodiscard]] bool wait_for_stop(Duration timeout) const;

private:
    sigset_t handled_{};
};

}  // namespace braid::runtime
