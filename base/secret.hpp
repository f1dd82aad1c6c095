#pragma once

#include <array>
#include <cstddef>
#include <cstring>

namespace braid {

/// 256 bits of key material, wiped when they go.
struct Secret {
    Secret() = default;
    Secret(const Secret&) = default;
    Secret& operator=(const Secret&) = default;
    ~Secret() { ::explicit_bzero(bytes.data(), bytes.size()); }

    /// Not in constant time, so only for secrets that are both our own.
    bool operator==(const Secret&) const = default;

    std::array<std::byte, 32> bytes{};
};

/// Enough to replace a cluster's key host by host.
inline constexpr std::size_t max_cluster_keys = 2;

}  // namespace braid
