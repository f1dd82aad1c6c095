// CRC32C. A running value starts as `crc_start`, and its complement is the checksum.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/vector_level.hpp"

namespace braid::wire {

inline constexpr std::uint32_t crc_start = 0xffff'ffff;

std::uint32_t add_to_crc(std::uint32_t crc, std::span<const std::byte> bytes,
                         VectorLevel level = vector_level());

/// The CRC is that of the copy, even if a client changes `from` meanwhile.
std::uint32_t copy_and_add_to_crc(std::uint32_t crc, std::span<const std::byte> from, std::byte* to,
                                  VectorLevel level = vector_level());

}  // namespace braid::wire
