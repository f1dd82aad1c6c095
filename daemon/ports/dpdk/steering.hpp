#pragma once

#include <cstddef>
#include <cstdint>

namespace braid::ports {

/// Asks a started DPDK device to put each lane's frames on that lane's queue. False if it cannot for some.
bool steer_to_lanes(std::uint16_t device_id, std::size_t lanes);

}  // namespace braid::ports
