// What the system lets the daemon have, less what it keeps for itself.
#pragma once

#include <cstdint>
#include <filesystem>

#include "base/rate.hpp"
#include "ipc/failure.hpp"

namespace braid::clients {

/// Follows the limit on open files, which may change while the daemon runs.
std::uint64_t descriptors_for_clients();

std::uint64_t mappings_for_clients();

/// Half of the host's memory, or of the daemon's control group's. Tests give another `root`.
Bytes memory_for_clients(const std::filesystem::path& root = "/");

struct OutOfAddressSpace : ipc::Failure {
    using Failure::Failure;
};

/// Throws OutOfAddressSpace if mapping `bytes` more would leave the heap no room to grow.
void require_address_space(Bytes bytes);
bool has_address_space(Bytes bytes);

}  // namespace braid::clients
