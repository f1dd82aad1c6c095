// What particular NICs and their DPDK drivers need. All but em's was read from the drivers' source and their
// bug reports, and has not been seen on the hardware.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/rate.hpp"

namespace braid::ports::quirks {

inline constexpr std::uint16_t realtek = 0x10ec;
inline constexpr std::size_t smallest_buffer_bytes = 2048;

/// Drivers round a buffer down, some to a power of two, and silently split a frame that then does not fit.
/// r8169 instead writes the size to a register of 14 bits, where 16384 is zero. Buffers are made before DPDK
/// has named the driver, so this goes by the PCI vendor.
constexpr std::size_t receive_buffer_bytes(std::size_t mtu, std::uint16_t vendor) {
    // Ethernet's header and checksum, and the two VLAN tags that drivers leave room for.
    constexpr std::size_t frame_overhead_bytes = 26;
    const std::size_t frame_bytes = std::max(smallest_buffer_bytes, mtu + frame_overhead_bytes);
    return vendor == realtek ? (frame_bytes + kibibyte - 1) / kibibyte * kibibyte
                             : std::bit_ceil(frame_bytes);
}

/// em lets one interrupt through in 17 ms, so polling answers sooner. i40e keeps up to three frames out of
/// sight while a queue has an interrupt that is turned off (DPDK's bugs 1345 and 1347), as ours is in
/// traffic.
constexpr bool must_be_polled(std::string_view driver) {
    return driver == "net_e1000_em" || driver == "net_i40e";
}

/// Only promiscuous mode sets r8169's bit for accepting multicast at all.
constexpr bool hears_groups_only_if_promiscuous(std::string_view driver) {
    return driver == "net_r8169";
}

}  // namespace braid::ports::quirks
