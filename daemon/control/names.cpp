#include "daemon/control/names.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

namespace braid::control {
namespace {

/// The bytes in the first character, or zero if it is a control character or not UTF-8.
std::size_t printable_length(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text.front());
    if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;

    const auto length = static_cast<std::size_t>(std::countl_one(lead));
    if (length < 2 || length > 4 || length > text.size()) return 0;
    char32_t code = lead & (0x7fU >> length);
    for (const char byte : text.substr(1, length - 1)) {
        if (!is_continuation(byte)) return 0;
        code = code << 6 | (static_cast<unsigned char>(byte) & 0x3fU);
    }
    // Below these lie overlong forms and, in two bytes, the second block of control characters.
    constexpr std::array<char32_t, 5> least_code{0, 0, 0xa0, 0x800, 0x1'0000};
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least_code[length] && code <= 0x10'ffff && !surrogate ? length : 0;
}

}  // namespace

std::string_view state_name(const engine::PortStatus& port) {
    if (port.drained) return "drained";
    return port.state.up ? "up" : "down";
}

std::string_view state_name(engine::PathState state) {
    switch (state) {
        case engine::PathState::probing: return "probing";
        case engine::PathState::up: return "up";
        case engine::PathState::drained: return "drained";
        case engine::PathState::down: break;
    }
    return "down";
}

std::string_view limit_name(engine::Limit limit) {
    switch (limit) {
        case engine::Limit::application: return "application";
        case engine::Limit::network: return "network";
        case engine::Limit::receiver: return "receiver";
        case engine::Limit::cap: return "cap";
        case engine::Limit::cpu: return "cpu";
        case engine::Limit::idle: break;
    }
    return "idle";
}

std::string_view reason_name(engine::UnusedNic::Reason reason) {
    switch (reason) {
        case engine::UnusedNic::Reason::default_route: return "default_route";
        case engine::UnusedNic::Reason::no_peer: return "no_peer";
        case engine::UnusedNic::Reason::not_a_port: break;
    }
    return "not_a_port";
}

std::string printable(std::string_view text) {
    std::string result;
    while (!text.empty()) {
        const std::size_t length = printable_length(text);
        if (length > 0) {
            result += text.substr(0, length);
        } else {
            result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
        }
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return result;
}

}  // namespace braid::control
