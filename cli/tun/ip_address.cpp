#include "cli/tun/ip_address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <ranges>
#include <stdexcept>

namespace braid::tun {
namespace {

constexpr std::array<std::byte, 12> v4_prefix{std::byte{}, std::byte{}, std::byte{},     std::byte{},
                                              std::byte{}, std::byte{}, std::byte{},     std::byte{},
                                              std::byte{}, std::byte{}, std::byte{0xff}, std::byte{0xff}};

bool bit_of(const IpAddress& address, std::size_t index) {
    return (std::to_integer<unsigned>(address.bytes()[index / 8]) >> (7 - index % 8) & 1) != 0;
}

}  // namespace

IpAddress::IpAddress(std::span<const std::byte> bytes) {
    std::ranges::copy(v4_prefix, bytes_.begin());
    std::ranges::copy_backward(bytes, bytes_.end());
}

std::optional<IpAddress> IpAddress::parse(const std::string& text) {
    std::array<std::byte, v6_bytes> bytes{};
    if (::inet_pton(AF_INET, text.c_str(), bytes.data()) == 1)
        return IpAddress(std::span(bytes).first(v4_bytes));
    if (::inet_pton(AF_INET6, text.c_str(), bytes.data()) == 1) return IpAddress(bytes);
    return std::nullopt;
}

bool IpAddress::is_v4() const {
    return std::ranges::equal(as_v6().first<v4_prefix.size()>(), v4_prefix);
}

bool IpAddress::is_multicast_or_broadcast() const {
    return bytes().front() >= std::byte(is_v4() ? 224 : 0xff);
}

std::span<const std::byte> IpAddress::bytes() const {
    return as_v6().last(is_v4() ? v4_bytes : v6_bytes);
}

std::string IpAddress::to_string() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return ::inet_ntop(is_v4() ? AF_INET : AF_INET6, bytes().data(), text.data(), text.size());
}

InterfaceAddress InterfaceAddress::parse(const std::string& text) {
    const auto refusal = [&](const std::string& why) {
        return std::invalid_argument('"' + text + "\" " + why);
    };

    const std::size_t slash = text.find('/');
    const std::optional<IpAddress> address = IpAddress::parse(text.substr(0, slash));
    if (!address || slash == std::string::npos) {
        throw refusal("is not an address with a prefix length, such as 10.99.0.1/24");
    }

    const std::size_t bits = 8 * address->bytes().size();
    std::size_t prefix_bits = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data() + slash + 1, end, prefix_bits).ptr != end || prefix_bits < 1 ||
        prefix_bits >= bits) {
        throw refusal("needs a prefix length from 1 to " + std::to_string(bits - 1) +
                      ", so that its subnet holds the peers too");
    }

    const auto ones = std::ranges::count_if(std::views::iota(prefix_bits, bits),
                                            [&](std::size_t index) { return bit_of(*address, index); });
    const auto host_bits = static_cast<std::ptrdiff_t>(bits - prefix_bits);
    const bool names_subnet = host_bits > 1 && (ones == 0 || (address->is_v4() && ones == host_bits));
    if (names_subnet || address->is_multicast_or_broadcast()) {
        throw refusal(
            "names a subnet or a group, not a host: give each host its own address, as in 10.99.0.1/24");
    }
    return {*address, prefix_bits};
}

bool InterfaceAddress::overlaps(const InterfaceAddress& other) const {
    return address.is_v4() == other.address.is_v4() &&
           std::ranges::all_of(
               std::views::iota(std::size_t{0}, std::min(prefix_bits, other.prefix_bits)),
               [&](std::size_t index) { return bit_of(address, index) == bit_of(other.address, index); });
}

std::string InterfaceAddress::to_string() const {
    return address.to_string() + '/' + std::to_string(prefix_bits);
}

}  // namespace braid::tun
