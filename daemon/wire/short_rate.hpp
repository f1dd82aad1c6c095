#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

#include "base/rate.hpp"

namespace braid::wire {

/// A rate in two bytes: kbit/s, with 5 bits of exponent and 11 of fraction. The codes sort as the rates do.
enum class ShortRate : std::uint16_t { unlimited = 0xffff };

inline constexpr unsigned short_rate_shift = 12;
inline constexpr auto short_rate_bias = std::bit_cast<std::uint32_t>(1.0F);

constexpr ShortRate shorten(std::optional<Rate> rate) {
    if (!rate) return ShortRate::unlimited;
    const auto kilobits = static_cast<float>(std::clamp(rate->bits_per_second() / 1000, 1.0, 4e9));
    return static_cast<ShortRate>((std::bit_cast<std::uint32_t>(kilobits) - short_rate_bias) >>
                                  short_rate_shift);
}

constexpr std::optional<Rate> expand(ShortRate code) {
    if (code == ShortRate::unlimited) return std::nullopt;
    const auto bits = (static_cast<std::uint32_t>(code) << short_rate_shift) + short_rate_bias;
    return Rate::megabits(static_cast<double>(std::bit_cast<float>(bits)) / 1000);
}

}  // namespace braid::wire
