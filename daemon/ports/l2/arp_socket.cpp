#include "daemon/ports/l2/arp_socket.hpp"

#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <netinet/in.h>

#include <array>

#include "daemon/ports/kernel/socket_options.hpp"
#include "daemon/ports/l2/arp.hpp"

namespace braid::ports {
namespace {

/// A flood must not keep the worker.
constexpr int max_answers_at_once = 256;

/// Passes the requests for `address` alone, so that a busy network's others cannot crowd them out.
std::array<sock_filter, 6> requests_for(Ipv4Address address) {
    constexpr auto packet_type = static_cast<std::uint32_t>(SKF_AD_OFF + SKF_AD_PKTTYPE);
    constexpr std::uint16_t load_word = BPF_LD | BPF_ABS;
    return {{{load_word, 0, 0, packet_type},
             {BPF_JMP | BPF_JGT | BPF_K, 3, 0, PACKET_BROADCAST},
             {load_word, 0, 0, arp_target_offset},
             {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, address.value},
             {BPF_RET | BPF_K, 0, 0, sizeof(ArpFrame)},
             {BPF_RET | BPF_K, 0, 0, 0}}};
}

}  // namespace

ArpSocket::ArpSocket(int interface_index)
    : socket_(checked(::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                      "cannot open a socket for ARP")) {
    auto program = requests_for(address_);
    attach_filter(socket_.get(), program);
    const sockaddr_ll arp{
        .sll_family = AF_PACKET, .sll_protocol = htons(ETHERTYPE_ARP), .sll_ifindex = interface_index};
    checked(::bind(socket_.get(), reinterpret_cast<const sockaddr*>(&arp), sizeof arp),
            "cannot listen for ARP");
}

void ArpSocket::listen_for(Ipv4Address address) {
    auto program = requests_for(address);
    const sock_fprog filter{program.size(), program.data()};
    // If it fails, the next call tries again.
    if (::setsockopt(socket_.get(), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) == 0)
        address_ = address;
}

void ArpSocket::answer_for(const Neighbour* self) {
    if (const Ipv4Address wanted = self ? self->address : Ipv4Address{}; wanted != address_)
        listen_for(wanted);
    for (int count = 0; self && count < max_answers_at_once; ++count) {
        ArpFrame frame;
        const ssize_t size = ::recv(socket_.get(), frame.data(), frame.size(), 0);
        if (size < 0) return;
        const auto message = read_arp(std::span{frame}.first(static_cast<std::size_t>(size)));
        if (const auto reply = message ? arp_reply(*self, *message) : std::nullopt)
            ::send(socket_.get(), reply->data(), reply->size(), 0);
    }
}

}  // namespace braid::ports
