#include "daemon/ports/l2/interface_port.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace braid::ports {
namespace {

/// A failed attempt can hold up the worker, and so the other ports, for some tens of milliseconds.
constexpr Duration retry_interval = 2s;
constexpr Duration queue_count_interval = 3s;

}  // namespace

InterfacePort::InterfacePort(config::Port settings, std::uint8_t lane, InterfaceDriver driver,
                             std::shared_ptr<Inboxes> inboxes, std::shared_ptr<JoinedGroups> joined_groups)
    : settings_(std::move(settings)),
      driver_(std::move(driver)),
      monitor_(settings_.device,
               driver_.needs_queue_counts ? std::optional{queue_count_interval} : std::nullopt),
      joined_groups_(std::move(joined_groups)),
      intake_(std::move(inboxes), lane),
      state_{.device = settings_.name(), .driver = driver_.name, .queue = lane, .costly_packets = true} {
    if (const Inbox* inbox = intake_.inbox()) wakers_.add(inbox->descriptor());
    // Older kernels do not let a driver attach to an interface that is down.
    if (const auto interface = monitor_.current(); interface && interface->enabled) attach(*interface);
}

std::size_t InterfacePort::mtu_on(const Interface& interface) const {
    return std::min({settings_.mtu.value_or(driver_.max_mtu), driver_.max_mtu, interface.mtu});
}

void InterfacePort::attach(const Interface& interface) {
    // First, since it is what finds another daemon on the interface.
    kernel_route_.emplace(settings_.device, state_.queue, settings_.lanes);
    if (state_.queue == 0) arp_.emplace(interface.index);
    attachment_ = driver_.attach(interface, mtu_on(interface), state_.queue);
    attachment_->set_groups(kernel_groups_.wanted());
    attached_index_ = interface.index;
    if (intake_.inbox()) wakers_.add(attachment_->descriptor());
}

void InterfacePort::detach() {
    if (attachment_) wakers_.remove(attachment_->descriptor());
    attachment_.reset();
    arp_.reset();
    kernel_route_.reset();
}

engine::PortState InterfacePort::refresh(Instant now) {
    if (const std::optional<Interface> interface = monitor_.current()) {
        follow(*interface, now);
        state_.down_reason = down_reason(*interface);
    } else {
        detach();
        state_.down_reason = "the interface has gone";
    }
    state_.up = state_.down_reason.empty();
    kernel_groups_.follow(state_.up ? std::optional{attached_index_} : std::nullopt);
    if (state_.up) igmp_reminder_.send(attached_index_, framer_.self(), kernel_groups_.wanted(), now);
    return state_;
}

void InterfacePort::set_groups(std::span<const Ipv4Address> groups) {
    joined_groups_->set(state_.queue, groups);
    if (attachment_) attachment_->set_groups(groups);
    kernel_groups_.set(groups);
}

void InterfacePort::follow(const Interface& interface, Instant now) {
    state_.address =
        settings_.address.value_or(interface.address.value_or(link_local_address(interface.mac)));
    state_.mtu = mtu_on(interface);
    state_.link_speed = interface.speed;
    framer_ = Framer{{state_.address, interface.mac, state_.queue},
                     settings_.lanes,
                     joined_groups_.get(),
                     own_frame_mark()};

    if (attachment_ && (attached_index_ != interface.index || !attachment_->suits(interface, state_.mtu)))
        detach();
    if (!attachment_ && interface.enabled && now >= next_attempt_) {
        try {
            attach(interface);
        } catch (const std::runtime_error& error) {
            detach();
            attach_failure_ = error.what();
            next_attempt_ = now + retry_interval;
        }
    }
    if (arp_) arp_->answer_for(state_.address == interface.address ? nullptr : &framer_.self());
}

std::string InterfacePort::down_reason(const Interface& interface) const {
    if (!interface.enabled)
        return fmt::format("the interface is down: run \"ip link set {} up\"", settings_.device);
    if (!attachment_) return attach_failure_;
    if (state_.mtu < config::min_mtu) return fmt::format("the interface's MTU is below {}", config::min_mtu);
    return interface.carrier ? "" : "no carrier";
}

std::span<const engine::Datagram> InterfacePort::receive() {
    if (state_.up) attachment_->advance();
    return intake_.gather([&] {
        if (!attachment_) return false;
        const std::span<const Frame> frames = attachment_->receive(intake_.room());
        const std::span<const Duration> waits = attachment_->waits();
        for (std::size_t index = 0; index < frames.size(); ++index)
            intake_.add(framer_, frames[index], index < waits.size() ? waits[index] : Duration{});
        return !frames.empty();
    });
}

std::size_t InterfacePort::room() {
    if (!state_.up) return 0;
    attachment_->advance();
    return attachment_->room();
}

std::span<std::byte> InterfacePort::append(const Neighbour& to, std::size_t size) {
    if (!has_next_hop(to)) return kernel_route_->append(to, size);
    return framer_.write(attachment_->append(frame_header_bytes + size), to);
}

void InterfacePort::flush() {
    if (!attachment_) return;
    attachment_->flush();
    kernel_route_->flush(state_.address);
}

std::optional<int> InterfacePort::descriptor() const {
    if (!attachment_) return std::nullopt;
    Inbox* inbox = intake_.inbox();
    if (!inbox) return attachment_->descriptor();
    inbox->watch();
    return wakers_.descriptor();
}

void InterfacePort::clear_error() {
    if (attachment_) attachment_->clear_error();
}

bool InterfacePort::backlogged() const {
    return state_.up && attachment_->backlogged();
}

}  // namespace braid::ports
