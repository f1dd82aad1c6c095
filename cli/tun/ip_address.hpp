#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <optional>
#include <span>
#include <string>

namespace braid::tun {

/// Of either family. An IPv4 address is kept as ::ffff:a.b.c.d.
class IpAddress {
public:
    static constexpr std::size_t v4_bytes = 4;
    static constexpr std::size_t v6_bytes = 16;

    /// From 4 or 16 bytes, in network order.
    explicit IpAddress(std::span<const std::byte> bytes);
    static std::optional<IpAddress> parse(const std::string& text);

    [[nodiscard]] bool is_v4() const;
    [[nodiscard]] bool is_multicast_or_broadcast() const;
    /// As many as its family has.
    [[nodiscard]] std::span<const std::byte> bytes() const;
    [[nodiscard]] std::span<const std::byte, v6_bytes> as_v6() const { return bytes_; }
    [[nodiscard]] std::string to_string() const;

    auto operator<=>(const IpAddress&) const = default;

private:
    std::array<std::byte, v6_bytes> bytes_{};
};

/// An interface's address, with its subnet.
struct InterfaceAddress {
    IpAddress address;
    std::size_t prefix_bits = 0;

    /// Reads "10.99.0.1/24" or "fd00::1/64". Throws std::invalid_argument unless a host could have it.
    static InterfaceAddress parse(const std::string& text);

    [[nodiscard]] bool overlaps(const InterfaceAddress& other) const;
    [[nodiscard]] std::string to_string() const;
};

}  // namespace braid::tun
