#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "daemon/ports/udp/udp_socket.hpp"
#include "daemon/worker/port.hpp"

namespace braid::ports {

/// Sends a burst in one system call, and each run of equal datagrams as one packet that the kernel or the
/// NIC cuts up. A run that they refuse is sent again at once, as single datagrams.
class UdpSender {
public:
    /// The sockets must outlast it.
    explicit UdpSender(const UdpSockets& sockets);

    void set_source(Ipv4Address address) { source_ = address; }
    void allow_runs(bool allowed) { runs_allowed_ = allowed; }

    /// The error with which the kernel refused a run whose datagrams it then took one by one, or zero. No
    /// more runs are made until forget_refusal().
    [[nodiscard]] int refusal() const { return refusal_; }
    void forget_refusal() { refusal_ = 0; }

    /// First sends what the socket had no room for. Zero while some of that is left.
    std::size_t room();
    std::span<std::byte> append(const Neighbour& to, std::size_t size);
    void flush();
    [[nodiscard]] bool backlogged() const { return !runs_.empty(); }

private:
    /// Datagrams of one size, of which the last may be shorter.
    struct Run {
        Neighbour to;
        std::size_t offset = 0;
        std::size_t bytes = 0;
        std::size_t datagram_bytes = 0;
        int refused_with = 0;  ///< On the first datagram of a run that was taken apart: the run's error.
    };

    struct Envelope {
        sockaddr_in destination;
        iovec payload;
        alignas(cmsghdr)
            std::array<std::byte, CMSG_SPACE(sizeof(in_pktinfo)) + CMSG_SPACE(sizeof(std::uint16_t))> control;
    };

    [[nodiscard]] bool extends(const Run& run, const Neighbour& to, std::size_t size) const;
    msghdr message_for(const Run& run, Envelope& envelope);
    int send_some();
    void take_first_run_apart(int error);

    const UdpSockets& sockets_;
    Ipv4Address source_;
    bool runs_allowed_ = true;
    int refusal_ = 0;
    std::size_t burst_ = engine::max_burst;
    std::unique_ptr<std::byte[]> buffer_;  // NOLINT(*-avoid-c-arrays): a vector would touch every page
    std::vector<Run> runs_;
    std::array<Envelope, engine::max_joined_burst> envelopes_{};
    std::array<mmsghdr, engine::max_joined_burst> messages_{};
};

}  // namespace braid::ports
