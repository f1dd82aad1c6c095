#include "daemon/ports/kernel/kernel_route.hpp"

#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/ip.h>

#include <array>
#include <cstring>

#include "daemon/ports/kernel/socket_options.hpp"
#include "daemon/worker/port.hpp"

namespace braid::ports {
namespace {

sockaddr_in socket_address(const Neighbour& lane) {
    return {.sin_family = AF_INET,
            .sin_port = htons(engine::udp_port + lane.queue),
            .sin_addr = {htonl(lane.address.value)}};
}

}  // namespace

KernelRoute::KernelRoute(const std::string& interface, std::uint8_t lane)
    : socket_(checked(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot open a UDP socket")) {
    const int socket = socket_.get();
    // The port has each incoming datagram already, from its own ring.
    std::array<sock_filter, 1> drop_all{{{BPF_RET | BPF_K, 0, 0, 0}}};
    attach_filter(socket, drop_all);
    // The kernel answers no multicast, so it can drop that without coming here.
    set_option(socket, IPPROTO_IP, IP_MULTICAST_ALL, 0, "cannot turn multicast away");
    set_option(socket, IPPROTO_IP, IP_TOS, IPTOS_ECN_ECT0, "cannot enable ECN");
    set_option(socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE, "cannot forbid fragments");
    set_option(socket, IPPROTO_IP, IP_TRANSPARENT, 1, "cannot send from an address that the kernel lacks");
    checked(::setsockopt(socket, SOL_SOCKET, SO_BINDTODEVICE, interface.data(),
                         static_cast<socklen_t>(interface.size())),
            "cannot bind a UDP socket to the interface");

    const sockaddr_in any = socket_address({.queue = lane});
    const int result = ::bind(socket, reinterpret_cast<const sockaddr*>(&any), sizeof any);
    if (result < 0 && errno == EADDRINUSE) {
        throw std::runtime_error{
            fmt::format("UDP port {} is taken on this interface, probably by another "
                        "braidd: stop that one, or name another NIC",
                        engine::udp_port + lane)};
    }
    checked(result, "cannot bind Braid's UDP port");
}

std::span<std::byte> KernelRoute::append(const Neighbour& to, std::size_t size) {
    waiting_.push_back({to, std::vector<std::byte>(size)});
    return waiting_.back().payload;
}

void KernelRoute::flush(Ipv4Address from) {
    for (Waiting& datagram : waiting_) send(from, datagram);
    waiting_.clear();
}

void KernelRoute::send(Ipv4Address from, Waiting& datagram) const {
    sockaddr_in destination = socket_address(datagram.to);
    iovec payload{datagram.payload.data(), datagram.payload.size()};
    alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(in_pktinfo))> control{};
    const msghdr message{.msg_name = &destination,
                         .msg_namelen = sizeof destination,
                         .msg_iov = &payload,
                         .msg_iovlen = 1,
                         .msg_control = control.data(),
                         .msg_controllen = control.size()};

    // The answer must come to the port's address, which need not be the one that the kernel would choose.
    const in_pktinfo source{.ipi_spec_dst = {htonl(from.value)}};
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof source);
    header->cmsg_level = IPPROTO_IP;
    header->cmsg_type = IP_PKTINFO;
    std::memcpy(CMSG_DATA(header), &source, sizeof source);

    ::sendmsg(socket_.get(), &message, MSG_DONTWAIT);
}

}  // namespace braid::ports
