#pragma once

#include <cassert>
#include <cstddef>
#include <cstring>
#include <span>

namespace braid {

/// Returns the rest of `to`. Use it for payload: from a constant range, GCC 12's std::ranges::copy moves one
/// byte at a time.
inline std::span<std::byte> copy_bytes(std::span<const std::byte> from, std::span<std::byte> to) {
    assert(from.size() <= to.size());
    if (!from.empty()) std::memcpy(to.data(), from.data(), from.size());
    return to.subspan(from.size());
}

}  // namespace braid
