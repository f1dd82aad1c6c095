#pragma once

#include <span>
#include <vector>

#include "cli/tun/packet.hpp"
#include "ipc/descriptor.hpp"

namespace braid::tun {

inline constexpr const char* interface_name = "braid0";

/// The kernel's TUN device, which exists for as long as this does. Failures throw std::runtime_error.
class Interface {
public:
    explicit Interface(std::span<const InterfaceAddress> addresses);

    [[nodiscard]] int descriptor() const { return device_.get(); }
    /// Those added since the start too, in order. Nothing if the kernel cannot say just now.
    [[nodiscard]] static std::optional<std::vector<IpAddress>> addresses();

    /// Empty if none waits. Valid until the next call.
    Packet read();
    /// Drops a packet that the kernel will not take.
    void write(Packet packet);

private:
    ipc::Descriptor device_;
    std::vector<std::byte> buffer_ = std::vector<std::byte>(max_packet_bytes);
};

}  // namespace braid::tun
