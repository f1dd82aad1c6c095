// Ethernet, IPv4 and UDP around Braid's datagrams, for ports that bypass the kernel's stack.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/address.hpp"
#include "daemon/engine/port.hpp"

namespace braid::ports {

inline constexpr std::size_t ethernet_header_bytes = 14;
inline constexpr std::size_t frame_header_bytes = ethernet_header_bytes + ip_udp_header_bytes;

/// Writes and checks the frames of one port.
class Framer {
public:
    Framer() = default;
    Framer(const MacAddress& mac, Ipv4Address address);

    /// Writes the headers of `frame`, and returns the rest of it: the payload.
    [[nodiscard]] std::span<std::byte> write(std::span<std::byte> frame, const Neighbour& to) const;

    /// Empty unless the frame holds a whole datagram from someone else, for Braid on this port.
    [[nodiscard]] std::optional<engine::Datagram> read(std::span<const std::byte> frame) const;

private:
    MacAddress mac_{};
    Ipv4Address address_;
    std::array<std::byte, frame_header_bytes> template_{};
    std::uint32_t template_sum_ = 0;  ///< Of the IP header's words that are the same in every frame.
};

/// In 169.254.1.0 to 169.254.254.255, and the same at every start.
Ipv4Address link_local_address(const MacAddress& mac);

}  // namespace braid::ports
