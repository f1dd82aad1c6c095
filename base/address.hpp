#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace braid {

/// The IPv4 and UDP headers: an MTU less this is the largest datagram.
inline constexpr std::size_t ip_udp_header_bytes = 28;

struct Ipv4Address {
    std::uint32_t value = 0;  ///< In host byte order.

    /// Reads dotted decimal, and nothing else.
    static std::optional<Ipv4Address> parse(std::string_view text);
    [[nodiscard]] std::string to_string() const;

    constexpr auto operator<=>(const Ipv4Address&) const = default;
};

using MacAddress = std::array<std::uint8_t, 6>;

/// Where a datagram goes, or came from.
struct Neighbour {
    Ipv4Address address;
    MacAddress next_hop{};  ///< All zero where unknown: the port then has to find the way itself.

    constexpr bool operator==(const Neighbour&) const = default;
};

inline constexpr Neighbour everyone{{0xffff'ffff}, {0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};

}  // namespace braid
