#include "daemon/ports/af_packet_port.hpp"

#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "daemon/ports/ethdev.hpp"
#include "daemon/ports/kernel_route.hpp"
#include "daemon/ports/numa.hpp"
#include "daemon/ports/packet_ring.hpp"
#include "daemon/ports/packet_socket.hpp"

namespace braid::ports {
namespace {

/// A failed attempt can hold up the worker, and so the other ports, for some tens of milliseconds.
constexpr Duration retry_interval = 2s;

/// The driver takes no other. It carries whatever fits a slot all the same.
constexpr std::size_t nominal_mtu = 1500;

bool has_capability(unsigned capability) {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    return ::syscall(SYS_capget, &header, sets.data()) == 0 &&
           (sets.at(CAP_TO_INDEX(capability)).effective & CAP_TO_MASK(capability)) != 0;
}

void check_lockable(Bytes bytes) {
    rlimit limit{};
    if (has_capability(CAP_IPC_LOCK) || ::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= bytes)
        return;
    throw std::runtime_error{
        fmt::format("its rings need {} MiB of locked memory: run braidd as root, give it "
                    "CAP_IPC_LOCK, or raise \"ulimit -l\"",
                    bytes / mebibyte + 1)};
}

std::string device_for(const std::string& dpdk_name, const std::string& interface, const RingShape& shape) {
    return fmt::format("{},iface={},qdisc_bypass=0,blocksz={},framesz={},framecnt={}", dpdk_name, interface,
                       shape.block_bytes, shape.slot_bytes, shape.slots);
}

}  // namespace

/// All that is bound to one interface, and is made again if the interface is.
struct AfPacketPort::Attachment {
    Attachment(const AfPacketPort& port, const Interface& interface, const RingShape& shape)
        : interface_index(interface.index),
          slot_bytes(shape.slot_bytes),
          kernel_route(port.settings_.device),
          device(device_for(port.dpdk_name_, port.settings_.device, shape), nominal_mtu,
                 port.dpdk_.pool(port.node_), port.dpdk_.device_mutex()),
          socket(interface.index),
          ring(socket.transmit_ring(), shape.slot_bytes, [this] { socket.kick(); }),
          queue(device.id(), port.dpdk_.pool(port.node_)) {
        // Starting sets the real NIC's flag to what DPDK believes.
        if (interface.promiscuous) device.enable_promiscuous();
        device.start();
        socket.dedicate();
        // Until the driver bound its socket, the ring took in every interface's frames.
        for (std::size_t burst = 0; burst <= shape.slots / engine::max_burst; ++burst) queue.receive();
    }

    int interface_index;
    std::size_t slot_bytes;
    KernelRoute kernel_route;
    Ethdev device;
    PacketSocket socket;
    TransmitRing ring;
    DatagramQueue queue;
};

void AfPacketPort::check(const config::Port& settings) {
    const std::optional<Interface> interface = InterfaceWatch{settings.device}.current();
    if (!interface) {
        throw std::runtime_error{
            fmt::format("no such interface: this host has {}", fmt::join(interface_names(), ", "))};
    }
    if (!interface->ethernet) throw std::runtime_error{"not an Ethernet interface"};
    if (settings.mtu > interface->mtu) {
        throw std::runtime_error{
            fmt::format("mtu {0} is above the interface's, which is {1}: lower it, or run "
                        "\"ip link set {2} mtu {0}\"",
                        *settings.mtu, interface->mtu, settings.device)};
    }
    if (!has_capability(CAP_NET_RAW) || !has_capability(CAP_NET_ADMIN)) {
        throw std::runtime_error{
            "af_packet needs privileges: run braidd as root, or give it CAP_NET_RAW, "
            "CAP_NET_ADMIN and CAP_IPC_LOCK"};
    }
}

AfPacketPort::AfPacketPort(config::Port settings, std::size_t number, int node, Dpdk& dpdk)
    : settings_(std::move(settings)),
      dpdk_name_(fmt::format("net_af_packet_braid{}", number)),
      node_(node),
      dpdk_(dpdk),
      watch_(settings_.device),
      state_{.device = settings_.name(), .driver = "af_packet"} {
    // Older kernels do not let the driver attach to an interface that is down.
    if (const auto& interface = watch_.current(); interface && interface->enabled) attach(*interface);
}

AfPacketPort::~AfPacketPort() = default;

std::size_t AfPacketPort::mtu_on(const Interface& interface) const {
    return std::min(settings_.mtu.value_or(config::max_mtu), interface.mtu);
}

void AfPacketPort::attach(const Interface& interface) {
    const RingShape shape =
        ring_shape_for(mtu_on(interface), interface.speed, static_cast<std::size_t>(::getpagesize()));
    check_lockable(2 * shape.bytes());
    const AllocatingOnNode kernel_rings{node_};
    attachment_ = std::make_unique<Attachment>(*this, interface, shape);
}

engine::PortState AfPacketPort::refresh(Instant now) {
    if (const std::optional<Interface>& interface = watch_.current()) {
        follow(*interface, now);
    } else {
        attachment_.reset();
        state_.down_reason = "the interface has gone";
    }
    state_.up = state_.down_reason.empty();
    return state_;
}

void AfPacketPort::follow(const Interface& interface, Instant now) {
    state_.address =
        settings_.address.value_or(interface.address.value_or(link_local_address(interface.mac)));
    state_.mtu = mtu_on(interface);
    state_.link_speed = interface.speed;

    if (attachment_ && (attachment_->interface_index != interface.index ||
                        attachment_->slot_bytes < slot_bytes_for(state_.mtu))) {
        attachment_.reset();
    }
    if (!attachment_ && interface.enabled && now >= next_attempt_) {
        try {
            attach(interface);
        } catch (const std::runtime_error& error) {
            attach_failure_ = error.what();
            next_attempt_ = now + retry_interval;
        }
    }
    if (attachment_) attachment_->queue.set_identity(interface.mac, state_.address);

    if (!interface.enabled) {
        state_.down_reason =
            fmt::format("the interface is down: run \"ip link set {} up\"", settings_.device);
    } else if (!attachment_) {
        state_.down_reason = attach_failure_;
    } else if (state_.mtu < config::min_mtu) {
        state_.down_reason = fmt::format("the interface's MTU is below {}", config::min_mtu);
    } else {
        state_.down_reason = interface.carrier ? "" : "no carrier";
    }
}

std::span<const engine::Datagram> AfPacketPort::receive() {
    if (!attachment_) return {};
    if (state_.up) attachment_->ring.advance();
    return attachment_->queue.receive();
}

std::size_t AfPacketPort::room() {
    if (!state_.up) return 0;
    attachment_->ring.advance();
    const std::size_t in_ring = attachment_->ring.room();
    return std::min(in_ring - std::min(in_ring, attachment_->queue.unsent()), attachment_->queue.room());
}

std::span<std::byte> AfPacketPort::append(const Neighbour& to, std::size_t size) {
    if (to.next_hop == MacAddress{}) return attachment_->kernel_route.append(to, size);
    return attachment_->queue.append(to, size);
}

void AfPacketPort::flush() {
    if (!attachment_) return;
    if (const std::size_t count = attachment_->queue.flush(); count > 0) {
        attachment_->ring.on_filled(count);
        attachment_->ring.advance();
    }
    attachment_->kernel_route.flush(state_.address);
}

std::optional<int> AfPacketPort::descriptor() const {
    return attachment_ ? std::optional{attachment_->socket.descriptor()} : std::nullopt;
}

void AfPacketPort::clear_error() {
    if (attachment_) attachment_->socket.clear_error();
}

bool AfPacketPort::backlogged() const {
    return state_.up && attachment_->ring.room() == 0;
}

}  // namespace braid::ports
