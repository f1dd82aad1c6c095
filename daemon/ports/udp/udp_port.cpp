#include "daemon/ports/udp/udp_port.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "daemon/ports/kernel/interface_check.hpp"
#include "daemon/ports/udp/arp_notice.hpp"
#include "daemon/ports/udp/udp_receiver.hpp"
#include "daemon/ports/udp/udp_sender.hpp"
#include "daemon/ports/udp/udp_socket.hpp"

namespace braid::ports {

/// All that is bound to one interface, and is made again if the interface is.
struct UdpPort::Attachment {
    Attachment(const config::Port& settings, const Interface& interface, std::uint8_t queue)
        : interface_index(interface.index),
          mtu(interface.mtu),
          computes_checksums(interface.computes_checksums),
          sockets(settings.device, queue, settings.lanes),
          sender(sockets),
          receiver(sockets),
          arp_notice(settings.device) {
        if (settings.offload) sockets.accept_runs();
    }

    /// Whether a NIC takes runs depends on these. Realtek's, for one, compute no checksums above MTU 1500.
    void follow_offloads(const Interface& interface) {
        if (interface.mtu != mtu || interface.computes_checksums != computes_checksums)
            sender.forget_refusal();
        mtu = interface.mtu;
        computes_checksums = interface.computes_checksums;
    }

    int interface_index;
    std::size_t mtu;
    bool computes_checksums;
    UdpSockets sockets;
    UdpSender sender;
    UdpReceiver receiver;
    ArpNotice arp_notice;
};

UdpPort::UdpPort(config::Port settings, std::uint8_t queue)
    : settings_(std::move(settings)),
      monitor_(settings_.device),
      state_{.device = settings_.name(), .driver = "udp", .queue = queue},
      attachment_(std::make_unique<Attachment>(settings_, checked_interface(settings_), queue)) {}

UdpPort::~UdpPort() = default;

engine::PortState UdpPort::refresh(Instant now) {
    if (const std::optional<Interface> interface = monitor_.current()) {
        state_.down_reason = follow(*interface, now);
    } else {
        attachment_.reset();
        state_.down_reason = "the interface has gone";
    }
    state_.up = state_.down_reason.empty();
    groups_.follow(state_.up ? std::optional{attachment_->interface_index} : std::nullopt);
    report_runs();
    return state_;
}

void UdpPort::report_runs() {
    const int refusal = attachment_ ? attachment_->sender.refusal() : 0;
    state_.sends_runs = settings_.offload && refusal == 0;
    state_.costly_packets = !state_.sends_runs;
    state_.runs_refused = refusal == 0 ? "" : std::generic_category().message(refusal);
}

void UdpPort::allow_runs(bool allowed) {
    runs_allowed_ = allowed;
    if (attachment_) attachment_->sender.allow_runs(allowed && settings_.offload);
}

std::string UdpPort::follow(const Interface& interface, Instant now) {
    const std::string& name = settings_.device;
    state_.address = settings_.address.value_or(interface.address.value_or(Ipv4Address{}));
    state_.mtu = std::min(settings_.mtu.value_or(config::max_udp_mtu), interface.mtu);
    state_.link_speed = interface.speed;

    if (!attachment_ || attachment_->interface_index != interface.index) {
        attachment_.reset();
        try {
            attachment_ = std::make_unique<Attachment>(settings_, interface, state_.queue);
        } catch (const std::runtime_error& error) {
            return error.what();
        }
    }
    attachment_->follow_offloads(interface);
    allow_runs(runs_allowed_);
    if (!interface.enabled) return fmt::format("the interface is down: run \"ip link set {} up\"", name);
    if (state_.mtu < config::min_mtu) return fmt::format("the interface's MTU is below {}", config::min_mtu);
    if (!interface.carrier) return "no carrier";
    if (state_.address == Ipv4Address{})
        return fmt::format(
            "udp needs an IPv4 address on the interface: run \"ip address add ADDRESS/24 dev {}\"", name);
    if (state_.address != interface.address && !kernel_has_address(state_.address)) {
        return fmt::format("udp needs its address on the interface: run \"ip address add {}/{} dev {}\"",
                           state_.address.to_string(), settings_.prefix_length, name);
    }
    attachment_->sender.set_source(state_.address);
    if (state_.queue == 0) attachment_->arp_notice.send(state_.address, now);
    return {};
}

std::span<const engine::Datagram> UdpPort::receive() {
    if (!attachment_) return {};
    attachment_->sender.flush();
    return attachment_->receiver.receive(state_.address);
}

bool UdpPort::stopped_for_size() const {
    return attachment_ && attachment_->receiver.stopped_for_size();
}

std::size_t UdpPort::room() {
    return state_.up ? attachment_->sender.room() : 0;
}

std::span<std::byte> UdpPort::append(const Neighbour& to, std::size_t size) {
    return attachment_->sender.append(to, size);
}

void UdpPort::flush() {
    if (attachment_) attachment_->sender.flush();
}

std::optional<int> UdpPort::descriptor() const {
    return attachment_ ? std::optional{attachment_->sockets.own.get()} : std::nullopt;
}

void UdpPort::clear_error() {
    int error = 0;
    socklen_t size = sizeof error;
    if (attachment_) ::getsockopt(attachment_->sockets.own.get(), SOL_SOCKET, SO_ERROR, &error, &size);
}

bool UdpPort::backlogged() const {
    return attachment_ && attachment_->sender.backlogged();
}

}  // namespace braid::ports
