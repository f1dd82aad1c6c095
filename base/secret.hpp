#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <span>

namespace braid {

/// For a buffer that has held key material.
inline void wipe(std::span<std::byte> bytes) {
    if (!bytes.empty()) ::explicit_bzero(bytes.data(), bytes.size());
}

/// 256 bits of key material, wiped when they go.
struct Secret {
    Secret() = default;
    Secret(const Secret&) = default;
    Secret& operator=(const Secret&) = default;
    ~Secret() { wipe(bytes); }

    /// Not in constant time, so only for secrets that are both our own.
    bool operator==(const Secret&) const = default;

    std::array<std::byte, 32> bytes{};
};

/// Enough to replace a cluster's key host by host.
inline constexpr std::size_t max_cluster_keys = 2;

}  // namespace braid
