#include "daemon/ports/udp/udp_receiver.hpp"

#include <netinet/ip.h>
#include <netinet/udp.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace braid::ports {
namespace {

/// The longest run, and a little more so that the buffers do not all begin in one cache set.
constexpr std::size_t buffer_bytes = 64 * kibibyte + 1536;
constexpr std::size_t burst_bytes = engine::cached_burst_bytes;

}  // namespace

UdpReceiver::UdpReceiver(const UdpSockets& sockets)
    : socket_(sockets.own.get()),
      lane_(sockets.lane),
      // NOLINTNEXTLINE(*-avoid-c-arrays)
      buffers_(std::make_unique_for_overwrite<std::byte[]>(most_messages * buffer_bytes)) {
    for (std::size_t index = 0; index < most_messages; ++index) prepare(index);
}

void UdpReceiver::prepare(std::size_t index) {
    Envelope& envelope = envelopes_[index];
    envelope.payload = {&buffers_[index * buffer_bytes], buffer_bytes};
    messages_[index].msg_hdr = {.msg_name = &envelope.source,
                                .msg_namelen = sizeof envelope.source,
                                .msg_iov = &envelope.payload,
                                .msg_iovlen = 1,
                                .msg_control = envelope.control.data(),
                                .msg_controllen = envelope.control.size()};
}

std::span<const engine::Datagram> UdpReceiver::receive(Ipv4Address own) {
    datagrams_.clear();
    std::size_t bytes = 0;
    std::size_t used = 0;
    while (used < most_messages && bytes + longest_lately_ <= burst_bytes) {
        const std::size_t wanted = std::min((burst_bytes - bytes) / longest_lately_, most_messages - used);
        const int count = ::recvmmsg(socket_, &messages_[used], static_cast<unsigned>(wanted), 0, nullptr);
        if (count <= 0) break;
        longest_lately_ -= longest_lately_ / 2;
        for (const std::size_t end = used + count; used < end; ++used) {
            bytes += messages_[used].msg_len;
            longest_lately_ = std::max<std::size_t>(longest_lately_, messages_[used].msg_len);
        }
        if (std::cmp_less(count, wanted)) break;
    }
    stopped_for_size_ = bytes + longest_lately_ > burst_bytes;
    if (used > 0) clock_.read();
    for (std::size_t index = 0; index < used; ++index) {
        unpack(index, own);
        prepare(index);
    }
    return datagrams_;
}

void UdpReceiver::unpack(std::size_t index, Ipv4Address own) {
    const sockaddr_in& sender = envelopes_[index].source;
    const Ipv4Address address{ntohl(sender.sin_addr.s_addr)};
    const std::optional<std::uint8_t> queue = sending_lane(ntohs(sender.sin_port), lane_);
    if (!queue || address == own) return;
    engine::Datagram datagram{.source = {.address = address, .queue = *queue}};

    std::span<const std::byte> run{&buffers_[index * buffer_bytes], messages_[index].msg_len};
    int datagram_bytes = static_cast<int>(run.size());
    msghdr& message = messages_[index].msg_hdr;
    for (cmsghdr* header = CMSG_FIRSTHDR(&message); header; header = CMSG_NXTHDR(&message, header)) {
        if (header->cmsg_level == SOL_UDP && header->cmsg_type == UDP_GRO) {
            std::memcpy(&datagram_bytes, CMSG_DATA(header), sizeof datagram_bytes);
        } else if (header->cmsg_level == IPPROTO_IP && header->cmsg_type == IP_TOS) {
            datagram.congestion_marked = IPTOS_ECN(*CMSG_DATA(header)) == IPTOS_ECN_CE;
        } else if (header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_TIMESTAMPNS) {
            timespec stamp{};
            std::memcpy(&stamp, CMSG_DATA(header), sizeof stamp);
            datagram.waited = clock_.waited_since(StampClock::since_epoch(stamp));
        }
    }
    // Filled in afterwards, since copying a value whose parts were just stored stalls the processor.
    const auto size = static_cast<std::size_t>(std::max(datagram_bytes, 1));
    const std::size_t first = datagrams_.size();
    datagrams_.resize(first + (run.size() + size - 1) / size, datagram);
    for (engine::Datagram& each : std::span(datagrams_).subspan(first)) {
        const std::size_t taken = std::min(run.size(), size);
        each.payload = run.first(taken);
        run = run.subspan(taken);
    }
}

}  // namespace braid::ports
