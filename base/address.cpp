#include "base/address.hpp"

#include <charconv>

namespace braid {

std::optional<Ipv4Address> Ipv4Address::parse(std::string_view text) {
    Ipv4Address address;
    for (int index = 0; index < 4; ++index) {
        const std::size_t length = index < 3 ? text.find('.') : text.size();
        if (length == std::string_view::npos) return std::nullopt;
        std::uint8_t octet = 0;
        const std::string_view digits = text.substr(0, length);
        const auto [end, error] = std::from_chars(digits.begin(), digits.end(), octet);
        // Other tools read a leading zero as octal.
        const bool padded = length > 1 && text.front() == '0';
        if (error != std::errc{} || end != digits.end() || padded) return std::nullopt;
        address.value = address.value << 8 | octet;
        text.remove_prefix(index < 3 ? length + 1 : length);
    }
    return address;
}

std::string Ipv4Address::to_string() const {
    std::string text;
    for (int shift = 24; shift >= 0; shift -= 8) {
        text += std::to_string(value >> shift & 0xff);
        if (shift > 0) text += '.';
    }
    return text;
}

}  // namespace braid
