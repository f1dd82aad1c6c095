#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "daemon/ports/kernel/stamp_clock.hpp"
#include "daemon/ports/udp/udp_socket.hpp"
#include "daemon/worker/port.hpp"

namespace braid::ports {

/// Receives a burst in one system call, and takes apart the runs that the kernel has joined.
class UdpReceiver {
public:
    /// The sockets must outlast it.
    explicit UdpReceiver(const UdpSockets& sockets);

    /// Leaves out our own broadcasts, which the kernel loops back.
    std::span<const engine::Datagram> receive(Ipv4Address own);
    [[nodiscard]] bool stopped_for_size() const { return stopped_for_size_; }

private:
    static constexpr std::size_t most_messages = 32;

    struct Envelope {
        sockaddr_in source;
        iovec payload;
        alignas(cmsghdr)
            std::array<std::byte, 2 * CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(timespec))> control;
    };

    void prepare(std::size_t index);
    void unpack(std::size_t index, Ipv4Address own);

    int socket_;
    std::uint8_t lane_;
    StampClock clock_;
    std::unique_ptr<std::byte[]> buffers_;  // NOLINT(*-avoid-c-arrays): a vector would touch every page
    std::size_t longest_lately_ = 1;
    bool stopped_for_size_ = false;
    std::array<Envelope, most_messages> envelopes_{};
    std::array<mmsghdr, most_messages> messages_{};
    std::vector<engine::Datagram> datagrams_;
};

}  // namespace braid::ports
