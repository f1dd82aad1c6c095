#pragma once

#include <cstddef>
#include <vector>

#include "collectives/call.hpp"

namespace braid::collectives {

inline constexpr Rank nobody = -1;
inline constexpr Rank every_other = -2;

/// Takes a piece from `from` and from `input`, reduces them if they are several, and puts the result in
/// `output` and sends it `to`. Any of the four may be missing. From every other rank, the operands are in the
/// ranks' order; from one, its piece comes first.
struct Step {
    std::size_t bytes = 0;
    Rank from = nobody;
    const std::byte* input = nullptr;
    std::byte* output = nullptr;
    Rank to = nobody;
    int carried = 1;  ///< The ranks that have already been reduced into the piece that comes.
};

/// One rank's part in a collective. Steps run strictly in order, each when its pieces have arrived and there
/// is room for what it sends. So a result never depends on timing, and buffers may be reused in place.
using Schedule = std::vector<Step>;

/// The same on all ranks. No schedule deadlocks if every stream holds one piece more than the window.
struct Pipeline {
    std::size_t piece_bytes = 0;  ///< A multiple of every element's size.
    std::size_t window = 0;       ///< How many pieces a rank sends ahead of those that it has received.

    /// Half of a ring is in flight, which leaves room for headers and for credit that is not yet returned.
    static Pipeline within(std::size_t ring_bytes) { return {.piece_bytes = ring_bytes / 32, .window = 16}; }
};

}  // namespace braid::collectives
