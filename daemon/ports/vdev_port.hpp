#pragma once

#include "config/config.hpp"
#include "daemon/ports/datagram_queue.hpp"
#include "daemon/ports/device_port.hpp"
#include "daemon/ports/dpdk.hpp"
#include "daemon/ports/ethdev.hpp"

namespace braid::ports {

/// Any DPDK virtual device. The kernel knows nothing of it, so it reaches only its own link.
class VdevPort final : public DevicePort {
public:
    static constexpr std::size_t max_held_buffers =
        DatagramQueue::max_held_buffers + 2 * Ethdev::ring_descriptors;

    /// Throws std::runtime_error.
    VdevPort(const config::Port& settings, Dpdk& dpdk);

    engine::PortState refresh(Instant now) override;
    std::span<const engine::Datagram> receive() override;
    std::size_t room() override;
    std::span<std::byte> append(const Neighbour& to, std::size_t size) override;
    void flush() override;

    [[nodiscard]] bool needs_polling() const override { return device_.started(); }
    [[nodiscard]] bool backlogged() const override { return backlogged_; }

private:
    void restart(Instant now);

    engine::PortState state_;
    bool reconnects_by_restart_;
    Ethdev device_;
    DatagramQueue queue_;
    Instant restart_due_{};
    std::string start_failure_;
    bool backlogged_ = false;  ///< The driver left frames of the last flush, which go before any others.
};

}  // namespace braid::ports
