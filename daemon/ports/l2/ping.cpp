#include "daemon/ports/l2/ping.hpp"

#include <netinet/ip_icmp.h>

#include <algorithm>

#include "daemon/ports/l2/frame_layout.hpp"

namespace braid::ports {
namespace {

using layout::load;
using layout::store;

// From the start of the frame.
constexpr std::size_t icmp_header = layout::udp_header;
constexpr std::size_t icmp_checksum = icmp_header + 2;
constexpr std::size_t echo_data = icmp_header + 8;

std::uint16_t icmp_checksum_of(std::span<const std::byte> frame) {
    return layout::checksum_over(frame.subspan(icmp_header));
}

/// Without its padding. Empty if it is anything else.
std::span<const std::byte> as_ping_to(const Neighbour& self, std::span<const std::byte> frame) {
    const std::byte* start = frame.data();
    if (frame.size() < echo_data || !layout::holds_whole_packet(start, IPPROTO_ICMP)) return {};
    const std::size_t size = layout::ip_header + load<std::uint16_t>(start + layout::ip_length);
    const bool answerable = size >= echo_data && size <= frame.size() &&
                            layout::load_mac(start + layout::destination_mac) == self.next_hop &&
                            !layout::is_group(layout::load_mac(start + layout::source_mac)) &&
                            load<std::uint32_t>(start + layout::ip_destination) == self.address.value &&
                            load<std::uint8_t>(start + icmp_header) == ICMP_ECHO &&
                            icmp_checksum_of(frame.first(size)) == 0;
    return frame.first(answerable ? size : 0);
}

}  // namespace

std::span<const std::byte> answer_ping(const Neighbour& self, std::span<const std::byte> frame,
                                       std::span<std::byte> space) {
    const std::span<const std::byte> ping = as_ping_to(self, frame);
    if (ping.empty() || ping.size() > space.size()) return {};
    const std::span<std::byte> answer = space.first(ping.size());
    std::ranges::copy(ping, answer.begin());

    std::byte* start = answer.data();
    layout::store_mac(start + layout::destination_mac, layout::load_mac(&ping[layout::source_mac]));
    layout::store_mac(start + layout::source_mac, self.next_hop);
    store<std::uint32_t>(start + layout::ip_destination, load<std::uint32_t>(&ping[layout::ip_source]));
    store<std::uint32_t>(start + layout::ip_source, self.address.value);
    store<std::uint8_t>(start + layout::ip_time_to_live, IPDEFTTL);
    store<std::uint16_t>(start + layout::ip_checksum, 0);
    store<std::uint16_t>(start + layout::ip_checksum, layout::checksum_of(layout::ip_header_sum(start)));
    store<std::uint8_t>(start + icmp_header, ICMP_ECHOREPLY);
    store<std::uint16_t>(start + icmp_checksum, 0);
    store<std::uint16_t>(start + icmp_checksum, icmp_checksum_of(answer));
    return answer;
}

}  // namespace braid::ports
