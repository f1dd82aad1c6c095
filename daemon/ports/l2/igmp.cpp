#include "daemon/ports/l2/igmp.hpp"

#include "daemon/ports/l2/frame_layout.hpp"

namespace braid::ports {
namespace {

using layout::load;
using layout::store;

// From the start of the message.
constexpr std::size_t igmp_response_time = 1;
constexpr std::size_t igmp_checksum = 2;
constexpr std::size_t igmp_group = 4;
constexpr std::size_t igmp_bytes = 8;

constexpr std::uint8_t membership_query = 0x11;
constexpr Ipv4Address all_routers{0xe000'0002};
constexpr Duration response_time_unit = 100ms;
constexpr Duration version_1_response_time = 10s;

/// The IP option of RFC 2113.
constexpr std::uint32_t router_alert = 0x9404'0000;
constexpr std::size_t plain_ip_header_bytes = layout::udp_header - layout::ip_header;
constexpr std::size_t alerting_ip_header_bytes = plain_ip_header_bytes + sizeof router_alert;

/// Empty unless the frame holds all of an IGMP packet, behind an intact IPv4 header.
std::span<const std::byte> igmp_message_in(std::span<const std::byte> frame) {
    const std::byte* start = frame.data();
    if (frame.size() < layout::udp_header ||
        load<std::uint16_t>(start + layout::ether_type) != ETHERTYPE_IP ||
        load<std::uint8_t>(start + layout::ip_protocol) != IPPROTO_IGMP ||
        (load<std::uint16_t>(start + layout::ip_fragment) & (IP_MF | IP_OFFMASK)) != 0) {
        return {};
    }
    const std::span<const std::byte> packet = frame.subspan(layout::ip_header);
    const auto version_and_words = load<std::uint8_t>(packet.data());
    const std::size_t header_bytes = (version_and_words & 0xfU) * sizeof(std::uint32_t);
    const std::size_t length = load<std::uint16_t>(start + layout::ip_length);
    if (version_and_words >> 4 != IPVERSION || header_bytes < plain_ip_header_bytes ||
        length < header_bytes || length > packet.size() ||
        layout::checksum_over(packet.first(header_bytes)) != 0) {
        return {};
    }
    return packet.first(length).subspan(header_bytes);
}

}  // namespace

IgmpFrame write_igmp(const Neighbour& self, const IgmpMessage& message) {
    const Neighbour to = group_at(message.type == IgmpMessage::Type::leave ? all_routers : message.group);
    IgmpFrame frame{};
    std::byte* start = frame.data();
    layout::store_mac(start + layout::destination_mac, to.next_hop);
    layout::store_mac(start + layout::source_mac, self.next_hop);
    store<std::uint16_t>(start + layout::ether_type, ETHERTYPE_IP);

    const std::span header = std::span{frame}.subspan(layout::ip_header, alerting_ip_header_bytes);
    store<std::uint8_t>(header.data(), IPVERSION << 4 | header.size() / sizeof(std::uint32_t));
    store<std::uint8_t>(start + layout::ip_type_of_service, IPTOS_PREC_INTERNETCONTROL);
    store<std::uint16_t>(start + layout::ip_length, header.size() + igmp_bytes);
    store<std::uint16_t>(start + layout::ip_fragment, IP_DF);
    store<std::uint8_t>(start + layout::ip_time_to_live, 1);
    store<std::uint8_t>(start + layout::ip_protocol, IPPROTO_IGMP);
    store<std::uint32_t>(start + layout::ip_source, self.address.value);
    store<std::uint32_t>(start + layout::ip_destination, to.address.value);
    store<std::uint32_t>(&header[plain_ip_header_bytes], router_alert);
    store<std::uint16_t>(start + layout::ip_checksum, layout::checksum_over(header));

    const std::span body = std::span{frame}.subspan(layout::ip_header + header.size(), igmp_bytes);
    store<std::uint8_t>(body.data(), static_cast<std::uint8_t>(message.type));
    store<std::uint32_t>(&body[igmp_group], message.group.value);
    store<std::uint16_t>(&body[igmp_checksum], layout::checksum_over(body));
    return frame;
}

// A query of version 3 begins as one of version 2 does, and RFC 2236, section 2.5, has us ignore the rest.
// Its code for a time above 12.7 s then reads as a shorter time, which does no harm.
std::optional<IgmpQuery> read_igmp_query(std::span<const std::byte> frame) {
    const std::span<const std::byte> message = igmp_message_in(frame);
    if (message.size() < igmp_bytes || load<std::uint8_t>(message.data()) != membership_query ||
        layout::checksum_over(message) != 0) {
        return std::nullopt;
    }
    const auto time = load<std::uint8_t>(&message[igmp_response_time]);
    if (time == 0 && message.size() == igmp_bytes)
        return IgmpQuery{.max_response_time = version_1_response_time, .version_1 = true};

    IgmpQuery query{.max_response_time = time * response_time_unit};
    if (const Ipv4Address group{load<std::uint32_t>(&message[igmp_group])}; group != Ipv4Address{})
        query.group = group;
    return query;
}

}  // namespace braid::ports
