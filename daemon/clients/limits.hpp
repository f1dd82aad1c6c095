#pragma once

#include <cstdint>

#include "base/rate.hpp"
#include "daemon/clients/capacity.hpp"

namespace braid::clients {

/// What one user may hold at once. A stream within one host counts twice.
struct UserLimits {
    std::uint64_t processes = 4096;  ///< Connections, with or without a hello.
    std::uint64_t listeners = 4096;
    std::uint64_t streams = 8192;              ///< With those in backlogs, and closed ones that still drain.
    Bytes ring_bytes = 256 * 1024 * mebibyte;  ///< Address space: only their windows have pages.

    // For all users together, as descriptors are. Each may have three quarters of what the others leave.
    std::uint64_t shared_mappings = mappings_for_clients();
    Bytes shared_memory_bytes = memory_for_clients();
};

}  // namespace braid::clients
