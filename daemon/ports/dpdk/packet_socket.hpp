#pragma once

#include <cstddef>
#include <span>

#include "base/address.hpp"

namespace braid::ports {

/// The socket inside DPDK's af_packet driver, which no call of DPDK gives out. The driver still owns it.
class PacketSocket {
public:
    /// Finds it among this process's descriptors. Throws std::runtime_error.
    explicit PacketSocket(int interface_index);

    /// Keeps all but Braid's incoming frames out of the ring, and lets the transmit ring alone decide how
    /// much is queued. Throws std::runtime_error.
    void dedicate() const;

    /// Of Braid's multicast, lets just these groups' into the ring. If that fails, the earlier ones stay.
    void admit(std::span<const Ipv4Address> groups) const;

    struct Rings {
        std::span<std::byte> receive;
        std::span<std::byte> transmit;
    };

    /// The driver's own mapping of them. Throws std::runtime_error.
    [[nodiscard]] Rings rings() const;

    /// Has the kernel send what the transmit ring holds.
    void kick() const;

    /// After the interface has gone down, poll() reports an error until it is read.
    void clear_error() const;

    [[nodiscard]] int descriptor() const { return descriptor_; }

private:
    int descriptor_;
};

}  // namespace braid::ports
