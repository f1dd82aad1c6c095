#include "daemon/ports/udp/arp_notice.hpp"

#include <netinet/in.h>

#include <array>

#include "daemon/ports/kernel/socket_options.hpp"
#include "daemon/ports/udp/udp_socket.hpp"

namespace braid::ports {
namespace {

constexpr Duration interval = 1s;
/// 192.0.0.8, which RFC 7600 keeps free of any host.
constexpr std::uint32_t nobody = 0xc0'00'00'08;
constexpr std::uint16_t discard_port = 9;

}  // namespace

ArpNotice::ArpNotice(const std::string& interface)
    : socket_(checked(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot open a UDP socket")) {
    checked(::setsockopt(socket_.get(), SOL_SOCKET, SO_BINDTODEVICE, interface.data(),
                         static_cast<socklen_t>(interface.size())),
            "cannot bind a UDP socket to the interface");
    // A router that answers every ARP request must not pass the datagram on.
    set_option(socket_.get(), IPPROTO_IP, IP_TTL, 1, "cannot set a time to live");
}

void ArpNotice::send(Ipv4Address from, Instant now) {
    if (now < due_at_) return;
    due_at_ = now + interval;

    sockaddr_in destination{
        .sin_family = AF_INET, .sin_port = htons(discard_port), .sin_addr = {htonl(nobody)}};
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(in_pktinfo))> control{};
    msghdr message{
        .msg_name = &destination, .msg_namelen = sizeof destination, .msg_control = control.data()};
    add_control(message, IPPROTO_IP, IP_PKTINFO, in_pktinfo{.ipi_spec_dst = {htonl(from.value)}});
    ::sendmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_DONTROUTE);
}

}  // namespace braid::ports
