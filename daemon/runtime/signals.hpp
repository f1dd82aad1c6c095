#pragma once

#include <csignal>
#include <cstdint>
#include <optional>

#include "base/time.hpp"

namespace braid::runtime {

/// Holds signals back until the main thread asks. Make it before any other thread, which then inherits that.
class Signals {
public:
    enum class Request : std::uint8_t { none, stop, reload };

    Signals();

    /// Without a `timeout`, waits for as long as it takes. May return `none` early.
    [[nodiscard]] Request wait(std::optional<Duration> timeout) const;

private:
    sigset_t handled_{};
};

}  // namespace braid::runtime
