// The order in which hosts pass bytes on, where multicast does not reach them.
#pragma once

#include <braid/braid.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace braid::cp {

struct Neighbour {
    std::string host;
    std::uint64_t bits_per_second = 0;  ///< Zero if unknown.
};

/// Whom one host reaches by a cable or through a switch.
struct Cabling {
    std::string host;
    std::vector<Neighbour> neighbours;
};

Cabling cabling_of(const braid_host& here);

/// `hosts` begins with the sender. Returns the places of all the others, in the order of the chain.
///
/// That is a path from neighbour to neighbour whose slowest cable is nearly as fast as can be, and of equals
/// the order given. Where the cabling has no such path, as in a star, it is a depth-first walk, whose detours
/// cross each cable at most once in each direction.
std::vector<std::size_t> chain_along(std::span<const Cabling> hosts);

}  // namespace braid::cp
