// Where the fields of Braid's frames are, for the framer and for the kernel's filter.
#pragma once

#include <cstddef>
#include <cstdint>

namespace braid::ports::layout {

// From the start of the frame.
inline constexpr std::size_t destination_mac = 0;
inline constexpr std::size_t source_mac = 6;
inline constexpr std::size_t ether_type = 12;
inline constexpr std::size_t ip_header = 14;
inline constexpr std::size_t ip_type_of_service = ip_header + 1;
inline constexpr std::size_t ip_length = ip_header + 2;
inline constexpr std::size_t ip_fragment = ip_header + 6;
inline constexpr std::size_t ip_time_to_live = ip_header + 8;
inline constexpr std::size_t ip_protocol = ip_header + 9;
inline constexpr std::size_t ip_checksum = ip_header + 10;
inline constexpr std::size_t ip_source = ip_header + 12;
inline constexpr std::size_t ip_destination = ip_header + 16;
inline constexpr std::size_t udp_header = ip_header + 20;
inline constexpr std::size_t udp_source = udp_header;
inline constexpr std::size_t udp_destination = udp_header + 2;
inline constexpr std::size_t udp_length = udp_header + 4;

inline constexpr std::uint8_t ipv4_without_options = 0x45;

}  // namespace braid::ports::layout
