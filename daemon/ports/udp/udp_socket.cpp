#include "daemon/ports/udp/udp_socket.hpp"

#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include <array>

#include "daemon/ports/kernel/socket_options.hpp"

namespace braid::ports {
namespace {

/// Enough for a stream's whole window, so that a worker that is kept off its core loses nothing.
constexpr int receive_buffer_bytes = 4 * mebibyte;
/// This bounds the NIC's queue.
constexpr int send_buffer_bytes = 512 * kibibyte;

/// Without CAP_NET_ADMIN the kernel gives what its sysctl allows.
void size_buffer(int socket, int forcing_option, int option, int bytes) {
    if (::setsockopt(socket, SOL_SOCKET, forcing_option, &bytes, sizeof bytes) == 0) return;
    set_option(socket, SOL_SOCKET, option, bytes, "cannot size a socket's buffer");
}

int bind_to(int socket, Ipv4Address address, std::uint16_t port) {
    const sockaddr_in local{
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(address.value)}};
    return ::bind(socket, reinterpret_cast<const sockaddr*>(&local), sizeof local);
}

ipc::Descriptor open_socket(const std::string& interface, std::uint16_t port) {
    ipc::Descriptor owner{
        checked(::socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "cannot open a UDP socket")};
    const int socket = owner.get();
    checked(::setsockopt(socket, SOL_SOCKET, SO_BINDTODEVICE, interface.data(),
                         static_cast<socklen_t>(interface.size())),
            "cannot bind a UDP socket to the interface (before Linux 5.7 that needs CAP_NET_RAW)");
    set_option(socket, SOL_SOCKET, SO_BROADCAST, 1, "cannot enable broadcasts");
    set_option(socket, IPPROTO_IP, IP_MULTICAST_LOOP, 0, "cannot keep our own multicast from coming back");
    set_option(socket, IPPROTO_IP, IP_TOS, IPTOS_ECN_ECT0, "cannot enable ECN");
    set_option(socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE, "cannot forbid fragments");
    size_buffer(socket, SO_SNDBUFFORCE, SO_SNDBUF, send_buffer_bytes);

    // Only a socket with no address of its own hears broadcasts, and the groups that KernelGroups joins.
    const int result = bind_to(socket, {}, port);
    if (result < 0 && errno == EADDRINUSE) {
        throw std::runtime_error{
            fmt::format("UDP port {} is taken on this interface, probably by another braidd: stop that one, "
                        "or name another NIC",
                        port)};
    }
    checked(result, "cannot bind Braid's UDP port");
    return owner;
}

}  // namespace

UdpSockets::UdpSockets(const std::string& interface, std::uint8_t own_lane, std::size_t lanes)
    : lane(own_lane),
      own(open_socket(interface, own_udp_port(lane))),
      spare(open_socket(interface, spare_udp_port(lane, lanes))) {
    set_option(own.get(), IPPROTO_IP, IP_RECVTOS, 1, "cannot enable ECN");
    set_option(own.get(), SOL_SOCKET, SO_TIMESTAMPNS, 1, "cannot have packets stamped with their arrival");
    size_buffer(own.get(), SO_RCVBUFFORCE, SO_RCVBUF, receive_buffer_bytes);

    // Nobody reads it, so what it took would stay.
    std::array<sock_filter, 1> drop_all{{{BPF_RET | BPF_K, 0, 0, 0}}};
    attach_filter(spare.get(), drop_all);
    set_option(spare.get(), IPPROTO_IP, IP_MULTICAST_ALL, 0, "cannot turn multicast away");
}

void UdpSockets::accept_runs() const {
    const int on = 1;
    ::setsockopt(own.get(), SOL_UDP, UDP_GRO, &on, sizeof on);
}

bool kernel_has_address(Ipv4Address address) {
    const ipc::Descriptor probe{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    return bind_to(probe.get(), address, 0) == 0;
}

}  // namespace braid::ports
