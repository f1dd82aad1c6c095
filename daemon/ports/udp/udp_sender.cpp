#include "daemon/ports/udp/udp_sender.hpp"

#include <netinet/udp.h>

#include <algorithm>
#include <cerrno>

#include "config/config.hpp"

namespace braid::ports {
namespace {

// The kernel's limits on one run.
constexpr std::size_t most_run_bytes = 0xffff - ip_udp_header_bytes;
constexpr std::size_t most_run_datagrams = 64;

/// The kernel's cost is mostly for each run, so a burst should not end in a short one.
std::size_t burst_of_whole_runs(std::size_t datagram_bytes) {
    const std::size_t in_run = std::min(most_run_datagrams, most_run_bytes / datagram_bytes);
    return std::min(engine::max_joined_burst, in_run * (engine::cached_burst_bytes / most_run_bytes));
}

/// Before Linux 6.11, EIO is for a NIC that computes no checksums. Some devices answer EINVAL, which like
/// EMSGSIZE may also mean that the datagrams are too large by themselves.
bool may_concern_only_runs(int error) {
    return error == EIO || error == EINVAL || error == EMSGSIZE;
}

}  // namespace

UdpSender::UdpSender(const UdpSockets& sockets)
    // NOLINTNEXTLINE(*-avoid-c-arrays)
    : sockets_(sockets),
      buffer_(std::make_unique_for_overwrite<std::byte[]>(engine::max_joined_burst * config::max_udp_mtu)) {
    runs_.reserve(engine::max_joined_burst);
}

std::size_t UdpSender::room() {
    flush();
    return backlogged() ? 0 : burst_;
}

bool UdpSender::extends(const Run& run, const Neighbour& to, std::size_t size) const {
    // An MTU probe has a ping behind it. Joined, the two would pass a virtual hop whose MTU is too small.
    const bool fits =
        size == run.datagram_bytes || (size < run.datagram_bytes && run.bytes > run.datagram_bytes);
    return runs_allowed_ && refusal_ == 0 && run.to == to && fits && run.bytes % run.datagram_bytes == 0 &&
           run.bytes + size <= std::min(most_run_bytes, most_run_datagrams * run.datagram_bytes);
}

std::span<std::byte> UdpSender::append(const Neighbour& to, std::size_t size) {
    const std::size_t offset = runs_.empty() ? 0 : runs_.back().offset + runs_.back().bytes;
    if (runs_.empty() || !extends(runs_.back(), to, size))
        runs_.push_back({.to = to, .offset = offset, .datagram_bytes = size});
    runs_.back().bytes += size;
    return {&buffer_[offset], size};
}

msghdr UdpSender::message_for(const Run& run, Envelope& envelope) {
    envelope.destination = {.sin_family = AF_INET,
                            .sin_port = htons(own_udp_port(run.to.queue)),
                            .sin_addr = {htonl(run.to.address.value)}};
    envelope.payload = {&buffer_[run.offset], run.bytes};
    msghdr message{.msg_name = &envelope.destination,
                   .msg_namelen = sizeof envelope.destination,
                   .msg_iov = &envelope.payload,
                   .msg_iovlen = 1,
                   .msg_control = envelope.control.data()};
    add_control(message, IPPROTO_IP, IP_PKTINFO, in_pktinfo{.ipi_spec_dst = {htonl(source_.value)}});
    if (run.bytes > run.datagram_bytes)
        add_control(message, SOL_UDP, UDP_SEGMENT, static_cast<std::uint16_t>(run.datagram_bytes));
    return message;
}

// There is room for them all in `runs_`, which could hold a whole burst of single datagrams.
void UdpSender::take_first_run_apart(int error) {
    const Run whole = runs_.front();
    const std::size_t count = (whole.bytes + whole.datagram_bytes - 1) / whole.datagram_bytes;
    runs_.insert(runs_.begin(), count - 1, whole);
    for (std::size_t index = 0; index < count; ++index) {
        const std::size_t skipped = index * whole.datagram_bytes;
        const std::size_t size = std::min(whole.datagram_bytes, whole.bytes - skipped);
        runs_[index] = {
            .to = whole.to, .offset = whole.offset + skipped, .bytes = size, .datagram_bytes = size};
    }
    // The last may be shorter, and pass where the others are too large.
    runs_.front().refused_with = error;
}

/// The first runs, as far as they leave by one socket. Returns what sendmmsg() does.
int UdpSender::send_some() {
    const int socket = sockets_.sender_to(runs_.front().to.queue);
    unsigned count = 0;
    for (; count < runs_.size() && sockets_.sender_to(runs_[count].to.queue) == socket; ++count)
        messages_[count].msg_hdr = message_for(runs_[count], envelopes_[count]);
    return ::sendmmsg(socket, messages_.data(), count, 0);
}

void UdpSender::flush() {
    for (const Run& run : runs_) {
        if (run.bytes > run.datagram_bytes && run.datagram_bytes >= config::min_mtu - ip_udp_header_bytes)
            burst_ = burst_of_whole_runs(run.datagram_bytes);
    }
    while (!runs_.empty()) {
        const int sent = send_some();
        if (sent < 0 && errno == EAGAIN) return;
        const Run& first = runs_.front();
        if (sent < 0 && first.bytes > first.datagram_bytes && may_concern_only_runs(errno)) {
            take_first_run_apart(errno);
            continue;
        }
        if (sent > 0 && first.refused_with != 0) refusal_ = first.refused_with;
        // What is refused otherwise is lost, and must not hold up those to other neighbours.
        runs_.erase(runs_.begin(), runs_.begin() + std::max(sent, 1));
    }
}

}  // namespace braid::ports
