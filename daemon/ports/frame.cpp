#include "daemon/ports/frame.hpp"

#include <net/ethernet.h>
#include <netinet/ip.h>

#include <cstring>

#include "daemon/ports/frame_layout.hpp"

namespace braid::ports {
namespace {

constexpr std::size_t ip_header_bytes = layout::udp_header - layout::ip_header;

template <class Number>
Number load(const std::byte* at) {
    Number number = 0;
    for (std::size_t index = 0; index < sizeof(Number); ++index) {
        number = static_cast<Number>(number << 8 | std::to_integer<Number>(at[index]));
    }
    return number;
}

template <class Number>
void store(std::byte* at, std::uint64_t number) {
    for (std::size_t index = 0; index < sizeof(Number); ++index) {
        at[index] = static_cast<std::byte>(number >> 8 * (sizeof(Number) - 1 - index));
    }
}

MacAddress load_mac(const std::byte* at) {
    MacAddress mac;
    std::memcpy(mac.data(), at, mac.size());
    return mac;
}

std::uint32_t ip_header_sum(const std::byte* frame) {
    std::uint32_t sum = 0;
    for (std::size_t at = layout::ip_header; at < layout::udp_header; at += 2) {
        sum += load<std::uint16_t>(frame + at);
    }
    return sum;
}

std::uint16_t checksum_of(std::uint32_t sum) {
    sum = (sum & 0xffff) + (sum >> 16);
    return static_cast<std::uint16_t>(~(sum + (sum >> 16)));
}

bool is_unfragmented_udp(const std::byte* frame) {
    return load<std::uint16_t>(frame + layout::ether_type) == ETHERTYPE_IP &&
           load<std::uint8_t>(frame + layout::ip_header) == layout::ipv4_without_options &&
           (load<std::uint16_t>(frame + layout::ip_fragment) & (IP_MF | IP_OFFMASK)) == 0 &&
           load<std::uint8_t>(frame + layout::ip_protocol) == IPPROTO_UDP &&
           checksum_of(ip_header_sum(frame)) == 0;
}

}  // namespace

// The UDP checksum stays zero, which means "none": every Braid packet carries a stronger check of its own.
Framer::Framer(const MacAddress& mac, Ipv4Address address) : mac_(mac), address_(address) {
    std::byte* frame = template_.data();
    std::memcpy(frame + layout::source_mac, mac.data(), mac.size());
    store<std::uint16_t>(frame + layout::ether_type, ETHERTYPE_IP);
    store<std::uint8_t>(frame + layout::ip_header, layout::ipv4_without_options);
    store<std::uint8_t>(frame + layout::ip_type_of_service, IPTOS_ECN_ECT0);
    store<std::uint16_t>(frame + layout::ip_fragment, IP_DF);
    store<std::uint8_t>(frame + layout::ip_time_to_live, IPDEFTTL);
    store<std::uint8_t>(frame + layout::ip_protocol, IPPROTO_UDP);
    store<std::uint32_t>(frame + layout::ip_source, address.value);
    store<std::uint16_t>(frame + layout::udp_source, engine::udp_port);
    store<std::uint16_t>(frame + layout::udp_destination, engine::udp_port);
    template_sum_ = ip_header_sum(frame);
}

std::span<std::byte> Framer::write(std::span<std::byte> frame, const Neighbour& to) const {
    const auto ip_length = static_cast<std::uint32_t>(frame.size() - ethernet_header_bytes);
    const std::uint32_t sum =
        template_sum_ + ip_length + (to.address.value >> 16) + (to.address.value & 0xffff);

    std::byte* start = frame.data();
    std::memcpy(start, template_.data(), template_.size());
    std::memcpy(start + layout::destination_mac, to.next_hop.data(), to.next_hop.size());
    store<std::uint16_t>(start + layout::ip_length, ip_length);
    store<std::uint16_t>(start + layout::ip_checksum, checksum_of(sum));
    store<std::uint32_t>(start + layout::ip_destination, to.address.value);
    store<std::uint16_t>(start + layout::udp_length, ip_length - ip_header_bytes);
    return frame.subspan(frame_header_bytes);
}

std::optional<engine::Datagram> Framer::read(std::span<const std::byte> frame) const {
    const std::byte* start = frame.data();
    if (frame.size() < frame_header_bytes || !is_unfragmented_udp(start)) return std::nullopt;

    const Neighbour from{{load<std::uint32_t>(start + layout::ip_source)},
                         load_mac(start + layout::source_mac)};
    const Neighbour to{{load<std::uint32_t>(start + layout::ip_destination)},
                       load_mac(start + layout::destination_mac)};
    const bool for_us = (to.next_hop == mac_ || to.next_hop == everyone.next_hop) &&
                        (to.address == address_ || to.address == everyone.address) &&
                        load<std::uint16_t>(start + layout::udp_destination) == engine::udp_port;
    // An answer goes to the source, so a group address there would turn it into a flood.
    const bool from_group = (from.next_hop[0] & 1) != 0;
    if (!for_us || from_group || from.next_hop == mac_) return std::nullopt;

    // The frame is longer than IP says if it was padded, and shorter if a ring cut it.
    const std::size_t ip_length = load<std::uint16_t>(start + layout::ip_length);
    if (ip_length < ip_udp_header_bytes || ip_length > frame.size() - ethernet_header_bytes ||
        load<std::uint16_t>(start + layout::udp_length) != ip_length - ip_header_bytes) {
        return std::nullopt;
    }
    return engine::Datagram{
        .payload = frame.subspan(frame_header_bytes, ip_length - ip_udp_header_bytes),
        .source = from,
        .congestion_marked =
            IPTOS_ECN(load<std::uint8_t>(start + layout::ip_type_of_service)) == IPTOS_ECN_CE,
    };
}

Ipv4Address link_local_address(const MacAddress& mac) {
    constexpr std::uint32_t first = 0xa9fe'0100;
    constexpr std::uint32_t count = 254 * 256;
    // A remainder, not a hash: the consecutive MACs of one batch of NICs then never collide.
    std::uint64_t number = 0;
    for (const std::uint8_t octet : mac) number = number << 8 | octet;
    return {first + static_cast<std::uint32_t>(number % count)};
}

}  // namespace braid::ports
