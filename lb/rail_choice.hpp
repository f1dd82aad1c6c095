#pragma once

#include <bitset>
#include <span>

namespace braid::lb {

/// A set of the sender's lanes.
using Rails = std::bitset<32>;

/// The lanes to multicast on, given those that each receiver hears: the one that most hear, and all others
/// that those receivers hear too. The slowest receiver sets the rate, so a lane that one of them misses would
/// add nothing. Empty if no two receivers hear the same lane.
Rails choose_rails(std::span<const Rails> heard);

inline bool served_by(Rails chosen, Rails heard) {
    return chosen.any() && (chosen & heard) == chosen;
}

}  // namespace braid::lb
