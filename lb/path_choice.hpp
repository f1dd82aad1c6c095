// Which of the pairs of ports that reach each other become paths.
#pragma once

#include <span>
#include <vector>

#include "base/rate.hpp"

namespace braid::lb {

struct PortPair {
    std::size_t left = 0;
    std::size_t right = 0;

    auto operator<=>(const PortPair&) const = default;
};

/// A small subset of `candidates` that fills both hosts' ports. Every port that can have a path gets one,
/// since a reported speed may be wrong. `spread` breaks ties, so that different peers load different ports.
std::vector<PortPair> choose_paths(std::span<const PortPair> candidates, std::span<const Rate> left_speeds,
                                   std::span<const Rate> right_speeds, std::uint64_t spread);

}  // namespace braid::lb
