#include "daemon/ports/dpdk/nic.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <bit>
#include <set>
#include <stdexcept>
#include <utility>

#include "daemon/ports/dpdk/datagram_queue.hpp"
#include "daemon/ports/dpdk/memif.hpp"
#include "daemon/ports/dpdk/steering.hpp"

namespace braid::ports {
namespace {

constexpr std::size_t standard_mtu = 1500;
/// Ethernet's header and checksum, and the two VLAN tags that drivers leave room for.
constexpr std::size_t frame_overhead_bytes = 26;
constexpr std::size_t smallest_buffer_bytes = 2048;

/// Each holds 3 to 5 MB. Receiving must outlast a stall, while a long transmit queue would only add delay.
constexpr Ethdev::Rings standard_rings{.receive = 2048, .transmit = 512};
constexpr Ethdev::Rings jumbo_rings{.receive = 512, .transmit = 128};
/// What drivers hold beyond their rings, in order to refill them in bulk.
constexpr std::size_t staged_buffers = 128;

/// How long a started memif client gets to finish its handshake. Others retry a failed start this often.
constexpr Duration restart_interval = 1s;
/// The lanes check in together, and one look serves them all.
constexpr Duration look_interval = 50ms;

std::size_t mtu_of(const config::Port& settings) {
    return settings.mtu.value_or(standard_mtu);
}

/// Drivers round a buffer down, some to a power of two, and silently split a frame that then does not fit.
std::size_t pci_buffer_bytes(const config::Port& settings) {
    return std::max(smallest_buffer_bytes, std::bit_ceil(mtu_of(settings) + frame_overhead_bytes));
}

Ethdev::Rings rings_for(const config::Port& settings) {
    if (settings.driver != config::Driver::pci) return {};
    return pci_buffer_bytes(settings) > smallest_buffer_bytes ? jumbo_rings : standard_rings;
}

Ethdev::Settings device_for(const config::Port& settings) {
    Ethdev::Settings device{
        .bus = settings.driver == config::Driver::pci ? Ethdev::Bus::pci : Ethdev::Bus::vdev,
        .device = settings.device,
        .mtu = mtu_of(settings),
        .queues = settings.lanes,
        .rings = rings_for(settings),
        .wants_interrupts = !memif::is_memif(settings.device)};
    if (memif::is_memif(settings.device)) {
        memif::remove_stale_socket(settings.device);
        device.device = memif::with_buffers_for(device.mtu, settings.device);
        // memif refuses a larger MTU, yet carries whatever fits its buffers.
        device.mtu = std::min(device.mtu, standard_mtu);
    }
    return device;
}

}  // namespace

Dpdk::PoolKind Nic::pool_for(const config::Port& settings, int node) {
    if (settings.driver != config::Driver::pci) return Dpdk::general_pool(node);
    return {node, pci_buffer_bytes(settings)};
}

std::size_t Nic::max_held_buffers(const config::Port& settings) {
    const Ethdev::Rings rings = rings_for(settings);
    return settings.lanes *
           (DatagramQueue::max_held_buffers + rings.receive + rings.transmit + staged_buffers);
}

Nic::Nic(const config::Port& settings, int node, Dpdk& dpdk)
    : lanes_(settings.lanes),
      is_pci_(settings.driver == config::Driver::pci),
      reconnects_by_restart_(memif::is_client(settings.device)),
      pool_(dpdk.pool(pool_for(settings, node))),
      device_(device_for(settings), pool_, dpdk.device_mutex()),
      self_{settings.address.value_or(link_local_address(device_.mac())), device_.mac()},
      next_hops_(self_.address, settings.prefix_length, settings.gateway),
      inboxes_(make_inboxes(lanes_, mtu_of(settings))),
      state_{.device = settings.name(),
             .driver = is_pci_ ? "pci" : "vdev",
             .address = self_.address,
             .mtu = mtu_of(settings)},
      igmp_(self_.address.value) {}

engine::PortState Nic::check_in(std::uint8_t lane, Instant now) {
    const std::lock_guard lock{mutex_};
    lanes_in_use_.reset(lane);
    if (now >= next_look_) look_at_link(now);
    lanes_in_use_.set(lane, state_.up);

    engine::PortState state = state_;
    state.queue = lane;
    return state;
}

void Nic::set_groups(std::uint8_t lane, std::span<const Ipv4Address> groups) {
    joined_groups_.set(lane, groups);
    const std::lock_guard lock{mutex_};
    groups_by_lane_.at(lane).assign(groups.begin(), groups.end());
    apply_groups();
}

void Nic::apply_groups() {
    std::set<Ipv4Address> distinct;
    for (const auto& of_lane : groups_by_lane_) distinct.insert(of_lane.begin(), of_lane.end());
    std::vector<Ipv4Address> groups(distinct.begin(), distinct.end());
    igmp_.set_groups(groups);

    if (!device_.started() || (groups.empty() && !admits_groups_)) return;
    admits_groups_ = !groups.empty();
    if (admits_groups_) groups.push_back(all_systems);
    device_.admit_groups(groups);
}

void Nic::on_query(const IgmpQuery& query, Instant now) {
    const std::lock_guard lock{mutex_};
    igmp_.on_query(query, now);
}

std::vector<IgmpMessage> Nic::take_due_igmp(Instant now) {
    const std::lock_guard lock{mutex_};
    return igmp_.take_due(now);
}

void Nic::look_at_link(Instant now) {
    next_look_ = now + look_interval;
    const bool needs_restart = !device_.started() || (reconnects_by_restart_ && !device_.link().up);
    if (needs_restart && now >= restart_due_ && lanes_in_use_.none()) restart(now);

    const Ethdev::Link link = device_.link();
    if (link.up && !state_.up) igmp_.on_link_up();
    state_.up = link.up;
    state_.link_speed = link.speed;
    if (link.up) {
        state_.down_reason.clear();
    } else if (!device_.started()) {
        state_.down_reason = start_failure_;
    } else {
        state_.down_reason = is_pci_ ? "no carrier" : "nothing is connected to it";
    }
}

void Nic::restart(Instant now) {
    restart_due_ = now + restart_interval;
    device_.stop();
    try {
        device_.start();
    } catch (const std::runtime_error& error) {
        start_failure_ = error.what();
        // Its server is not there yet, which costs nothing to find out.
        if (reconnects_by_restart_) restart_due_ = now;
        return;
    }
    // DPDK does not restore the list of groups that a start clears.
    apply_groups();
    if (!std::exchange(has_run_, true)) log_abilities(lanes_ > 1 && steer_to_lanes(device_.id(), lanes_));
}

void Nic::log_abilities(bool steers) const {
    const auto on_or_off = [](bool on) { return on ? "on" : "off"; };
    spdlog::info("port {}: checksum offload {}, receive interrupts {}{}", state_.device,
                 on_or_off(device_.fills_in_checksums()),
                 on_or_off(device_.interrupt_descriptor(0).has_value()),
                 lanes_ > 1 ? fmt::format(", steering to lanes {}", on_or_off(steers)) : "");
}

}  // namespace braid::ports
