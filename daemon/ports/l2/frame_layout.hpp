// Where the fields of Braid's frames are, and how they are read and written.
#pragma once

#include <net/ethernet.h>
#include <netinet/in.h>
#include <netinet/ip.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/address.hpp"

namespace braid::ports::layout {

// From the start of the frame.
inline constexpr std::size_t destination_mac = 0;
inline constexpr std::size_t source_mac = 6;
inline constexpr std::size_t ether_type = 12;
inline constexpr std::size_t ip_header = 14;
inline constexpr std::size_t ip_type_of_service = ip_header + 1;
inline constexpr std::size_t ip_length = ip_header + 2;
inline constexpr std::size_t ip_identification = ip_header + 4;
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
inline constexpr std::size_t udp_checksum = udp_header + 6;

inline constexpr std::uint8_t ipv4_without_options = 0x45;

/// Converts to or from the network's byte order.
template <class Number>
Number swapped(Number number) {
    static_assert(sizeof(Number) <= sizeof(std::uint32_t));
    if constexpr (sizeof(Number) == sizeof(std::uint32_t)) return htonl(number);
    if constexpr (sizeof(Number) == sizeof(std::uint16_t)) return htons(number);
    return number;
}

template <class Number>
Number load(const std::byte* at) {
    Number number;
    std::memcpy(&number, at, sizeof number);
    return swapped(number);
}

template <class Number>
void store(std::byte* at, std::uint64_t value) {
    const Number number = swapped(static_cast<Number>(value));
    std::memcpy(at, &number, sizeof number);
}

inline MacAddress load_mac(const std::byte* at) {
    MacAddress mac;
    std::memcpy(mac.data(), at, mac.size());
    return mac;
}

inline void store_mac(std::byte* at, const MacAddress& mac) {
    std::memcpy(at, mac.data(), mac.size());
}

/// The Internet checksum of words that add up to `sum`. Words of 32 bits give the same as their halves.
constexpr std::uint16_t checksum_of(std::uint64_t sum) {
    sum = (sum & 0xffff'ffff) + (sum >> 32);
    sum = (sum & 0xffff) + (sum >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    return static_cast<std::uint16_t>(~(sum + (sum >> 16)));
}

/// Zero over bytes that hold their own, right checksum.
inline std::uint16_t checksum_over(std::span<const std::byte> bytes) {
    std::uint64_t sum = 0;
    for (std::size_t at = 0; at < bytes.size(); ++at)
        sum += std::to_integer<std::uint64_t>(bytes[at]) << (at % 2 == 0 ? 8 : 0);
    return checksum_of(sum);
}

inline std::uint64_t ip_header_sum(const std::byte* frame) {
    const auto word = [&](std::size_t index) {
        return std::uint64_t{load<std::uint32_t>(frame + ip_header + index * sizeof(std::uint32_t))};
    };
    return word(0) + word(1) + word(2) + word(3) + word(4);
}

/// An intact IPv4 header with no options, in front of a whole packet of `protocol`.
inline bool holds_whole_packet(const std::byte* frame, std::uint8_t protocol) {
    return load<std::uint16_t>(frame + ether_type) == ETHERTYPE_IP &&
           load<std::uint8_t>(frame + ip_header) == ipv4_without_options &&
           (load<std::uint16_t>(frame + ip_fragment) & (IP_MF | IP_OFFMASK)) == 0 &&
           load<std::uint8_t>(frame + ip_protocol) == protocol && checksum_of(ip_header_sum(frame)) == 0;
}

/// An answer goes to the source, so a group address there would turn it into a flood.
constexpr bool is_group(const MacAddress& mac) {
    return (mac[0] & 1) != 0;
}

}  // namespace braid::ports::layout
