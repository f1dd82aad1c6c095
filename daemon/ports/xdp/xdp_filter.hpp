#pragma once

#include <cstddef>
#include <cstdint>

#include "ipc/descriptor.hpp"

namespace braid::ports {

/// The XDP program on an interface. It hands frames for the lanes' UDP ports to the socket of the queue that
/// they came in on, and all else to the kernel. The kernel removes it as the process ends, however that ends.
class XdpFilter {
public:
    static constexpr std::uint32_t max_queues = 1024;

    /// Throws std::runtime_error.
    XdpFilter(int interface_index, std::size_t lanes);

    /// It lasts until the socket is closed. Throws std::runtime_error.
    void add_socket(std::uint32_t queue, int socket) const;

    [[nodiscard]] int interface_index() const { return interface_index_; }

    /// False where the NIC's driver has no XDP, or none at this MTU. The kernel then runs it later, and
    /// slower.
    [[nodiscard]] bool runs_in_driver() const { return runs_in_driver_; }

private:
    int interface_index_;
    ipc::Descriptor sockets_;
    ipc::Descriptor link_;
    bool runs_in_driver_ = false;
};

}  // namespace braid::ports
