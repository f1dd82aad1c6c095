// The frames of IGMP that a host sends and hears (RFC 2236).
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/address.hpp"
#include "base/time.hpp"

namespace braid::ports {

/// Where general queries go.
inline constexpr Ipv4Address all_systems{0xe000'0001};

/// Padded to the shortest that Ethernet allows.
using IgmpFrame = std::array<std::byte, 60>;

struct IgmpMessage {
    enum class Type : std::uint8_t { version_1_report = 0x12, report = 0x16, leave = 0x17 };

    Type type = Type::report;
    Ipv4Address group;

    bool operator==(const IgmpMessage&) const = default;
};

struct IgmpQuery {
    std::optional<Ipv4Address> group;  ///< Empty in a general query, which asks for all.
    Duration max_response_time{};
    bool version_1 = false;

    bool operator==(const IgmpQuery&) const = default;
};

IgmpFrame write_igmp(const Neighbour& self, const IgmpMessage& message);

/// Empty unless the frame is an intact query, of any version.
std::optional<IgmpQuery> read_igmp_query(std::span<const std::byte> frame);

}  // namespace braid::ports
