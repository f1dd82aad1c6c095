#pragma once

#include <memory>
#include <string>

#include "config/config.hpp"
#include "daemon/ports/datagram_queue.hpp"
#include "daemon/ports/device_port.hpp"
#include "daemon/ports/dpdk.hpp"
#include "daemon/ports/interface.hpp"

namespace braid::ports {

/// DPDK on a NIC that stays with the kernel, whose other traffic goes on as before.
class AfPacketPort final : public DevicePort {
public:
    static constexpr std::size_t max_held_buffers = DatagramQueue::max_held_buffers;

    /// Throws std::runtime_error for what no retry would mend. Needs no DPDK, so such errors come at once.
    static void check(const config::Port& settings);

    /// `number` sets it apart from the process's other ports. Throws std::runtime_error.
    AfPacketPort(config::Port settings, std::size_t number, int node, Dpdk& dpdk);
    ~AfPacketPort() override;

    engine::PortState refresh(Instant now) override;
    std::span<const engine::Datagram> receive() override;
    std::size_t room() override;
    std::span<std::byte> append(const Neighbour& to, std::size_t size) override;
    void flush() override;

    [[nodiscard]] std::optional<int> descriptor() const override;
    void clear_error() override;
    [[nodiscard]] bool backlogged() const override;

private:
    struct Attachment;

    [[nodiscard]] std::size_t mtu_on(const Interface& interface) const;
    void attach(const Interface& interface);
    void follow(const Interface& interface, Instant now);

    config::Port settings_;
    std::string dpdk_name_;
    int node_;
    Dpdk& dpdk_;
    InterfaceWatch watch_;
    std::unique_ptr<Attachment> attachment_;  ///< Always there while the port is up.
    std::string attach_failure_;
    Instant next_attempt_{};
    engine::PortState state_;
};

}  // namespace braid::ports
