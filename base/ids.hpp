#pragma once

#include <compare>
#include <cstdint>

namespace braid {

/// Random, and new at each start of a daemon.
enum class DaemonId : std::uint64_t {};

/// Chosen at random by the daemon that receives the packets which carry it.
enum class AssociationId : std::uint32_t {};

/// Names a stream between two daemons. Even if the side that began the handshake opened it.
enum class StreamId : std::uint64_t {};

/// Names a stream within one daemon. Never reused, so a stale handle finds nothing.
enum class StreamHandle : std::uint64_t {};

/// Names a fan, on its sender and its receivers. Random.
enum class FanId : std::uint64_t {};

/// A lane's index on its host.
using LaneIndex = std::uint8_t;

using Service = std::uint16_t;

/// A place in a sequence: counts are added to it, and two places differ by a count.
template <class Tag>
struct Ordinal {
    std::uint64_t value = 0;

    constexpr auto operator<=>(const Ordinal&) const = default;
    constexpr Ordinal& operator+=(std::uint64_t count) { return *this = *this + count; }

    friend constexpr Ordinal operator+(Ordinal place, std::uint64_t count) { return {place.value + count}; }
    friend constexpr std::uint64_t operator-(Ordinal later, Ordinal earlier) {
        return later.value - earlier.value;
    }
};

using PacketNumber = Ordinal<struct PacketNumberTag>;
using StreamOffset = Ordinal<struct StreamOffsetTag>;

/// Names a path, from the side of `local`.
struct LanePair {
    LaneIndex local = 0;
    LaneIndex remote = 0;

    auto operator<=>(const LanePair&) const = default;
};

}  // namespace braid
