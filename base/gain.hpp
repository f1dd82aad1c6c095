#pragma once

#include <algorithm>
#include <cstdint>

namespace braid {

/// How much a counter has grown. Zero if it has fallen.
constexpr std::uint64_t gain(std::uint64_t before, std::uint64_t after) {
    return after - std::min(before, after);
}

}  // namespace braid
