#include "daemon/ports/vdev_port.hpp"

#include <algorithm>
#include <stdexcept>

#include "daemon/ports/memif.hpp"
#include "daemon/ports/numa.hpp"

namespace braid::ports {
namespace {

constexpr std::size_t standard_mtu = 1500;

/// How long a started memif client gets to finish its handshake.
constexpr Duration connect_timeout = 1s;

Ethdev make_device(const std::string& device, std::size_t mtu, Dpdk& dpdk) {
    if (!memif::is_memif(device)) return {device, mtu, dpdk.pool(unknown_node), dpdk.device_mutex()};
    memif::remove_stale_socket(device);
    // memif refuses a larger MTU, yet carries whatever fits its buffers.
    return {memif::with_buffers_for(mtu, device), std::min(mtu, standard_mtu), dpdk.pool(unknown_node),
            dpdk.device_mutex()};
}

}  // namespace

VdevPort::VdevPort(const config::Port& settings, Dpdk& dpdk)
    : state_{.device = settings.name(), .driver = "vdev", .mtu = settings.mtu.value_or(standard_mtu)},
      reconnects_by_restart_(memif::is_client(settings.device)),
      device_(make_device(settings.device, state_.mtu, dpdk)),
      queue_(device_.id(), dpdk.pool(unknown_node)) {
    state_.address = settings.address.value_or(link_local_address(device_.mac()));
    queue_.set_identity(device_.mac(), state_.address);
}

engine::PortState VdevPort::refresh(Instant now) {
    if (!device_.started() || (reconnects_by_restart_ && !device_.link().up && now >= restart_due_))
        restart(now);

    const Ethdev::Link link = device_.link();
    state_.up = link.up;
    state_.link_speed = link.speed;
    if (link.up) {
        state_.down_reason.clear();
    } else {
        state_.down_reason = device_.started() ? "nothing is connected to it" : start_failure_;
        queue_.drop_unsent();
        backlogged_ = false;
    }
    return state_;
}

void VdevPort::restart(Instant now) {
    restart_due_ = now + connect_timeout;
    device_.stop();
    try {
        device_.start();
    } catch (const std::runtime_error& error) {
        start_failure_ = error.what();
    }
}

std::span<const engine::Datagram> VdevPort::receive() {
    if (!device_.started()) return {};
    if (backlogged_) flush();
    return queue_.receive();
}

std::size_t VdevPort::room() {
    if (backlogged_) flush();
    return state_.up && !backlogged_ ? queue_.room() : 0;
}

std::span<std::byte> VdevPort::append(const Neighbour& to, std::size_t size) {
    if (to.next_hop == MacAddress{}) return queue_.append({to.address, everyone.next_hop, to.queue}, size);
    return queue_.append(to, size);
}

void VdevPort::flush() {
    queue_.flush();
    backlogged_ = queue_.unsent() > 0;
}

}  // namespace braid::ports
