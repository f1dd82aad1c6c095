#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "daemon/ports/l2/frame.hpp"

namespace braid::ports {

/// An AF_XDP socket on one queue of an interface, with its buffers. The kernel copies frames in and out:
/// without that, the host's other traffic on the queue would stop whenever we ran out of buffers.
class XdpSocket {
public:
    /// A buffer is a page at most, and the kernel keeps the start of it.
    static constexpr std::size_t kernel_headroom_bytes = 256;
    static constexpr std::size_t max_buffer_bytes = 4096;
    static constexpr std::size_t max_mtu = max_buffer_bytes - kernel_headroom_bytes - ethernet_header_bytes;

    struct Shape {
        std::size_t buffer_bytes = 0;
        std::uint32_t receive_buffers = 0;  ///< A power of two.

        [[nodiscard]] std::size_t bytes() const;
    };

    static std::size_t buffer_bytes_for(std::size_t mtu);

    /// Throws std::system_error, with EBUSY if the queue has a socket already.
    XdpSocket(const std::string& interface, std::uint32_t queue, const Shape& shape);
    ~XdpSocket();

    /// Returns how many it wrote. They stay valid until the next call.
    std::size_t receive(std::span<Frame> frames);

    /// Takes back the buffers that have left, and offers the kernel what it has not yet taken.
    void advance();
    /// As of the last advance().
    [[nodiscard]] std::size_t room() const;
    std::span<std::byte> append(std::size_t frame_bytes);
    void flush();

    [[nodiscard]] int descriptor() const;

private:
    struct Rings;

    void give_back_buffers();
    void kick();

    std::unique_ptr<Rings> rings_;
    std::vector<std::uint64_t> to_give_back_;  ///< Buffers go by their offsets.
    std::vector<std::uint64_t> free_to_send_;
    std::uint32_t appended_ = 0;
    bool needs_kick_ = false;
};

}  // namespace braid::ports
