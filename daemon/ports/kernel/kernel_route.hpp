#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "ipc/descriptor.hpp"

namespace braid::ports {

/// A lane's UDP ports in the kernel's stack, on one interface. They carry the few datagrams whose next hop
/// only the kernel can find. Holding them also keeps the kernel from answering our peers with
/// "port unreachable", and a second daemon off the interface.
class KernelRoute {
public:
    /// Throws std::runtime_error.
    KernelRoute(const std::string& interface, std::uint8_t lane, std::size_t lanes);

    /// The payload stays valid until flush().
    std::span<std::byte> append(const Neighbour& to, std::size_t size);

    /// Never blocks: what cannot leave at once is lost.
    void flush(Ipv4Address from);

private:
    struct Waiting {
        Neighbour to;
        std::vector<std::byte> payload;
    };

    void send(Ipv4Address from, Waiting& datagram) const;

    std::uint8_t lane_;
    ipc::Descriptor socket_;
    ipc::Descriptor spare_socket_;
    std::vector<Waiting> waiting_;
};

}  // namespace braid::ports
