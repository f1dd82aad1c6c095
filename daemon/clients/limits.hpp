#pragma once

#include <cstdint>

#include "base/rate.hpp"

namespace braid::clients {

/// What one user may hold at once. A stream within one host counts twice.
struct UserLimits {
    std::uint64_t processes = 4096;
    std::uint64_t listeners = 4096;
    std::uint64_t streams = 8192;
    Bytes ring_bytes = 256 * 1024 * mebibyte;  ///< Address space: pages are touched only as bytes pass.
};

}  // namespace braid::clients
