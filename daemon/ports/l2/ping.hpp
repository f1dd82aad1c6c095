#pragma once

#include <cstddef>
#include <span>

#include "base/address.hpp"

namespace braid::ports {

/// If `frame` is an intact ping to `self`, writes the answer at the start of `space` and returns that.
/// Otherwise, and if it does not fit, returns nothing.
std::span<const std::byte> answer_ping(const Neighbour& self, std::span<const std::byte> frame,
                                       std::span<std::byte> space);

}  // namespace braid::ports
