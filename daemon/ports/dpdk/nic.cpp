#include "daemon/ports/dpdk/nic.hpp"

#include <pthread.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <new>
#include <set>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "daemon/ports/dpdk/datagram_queue.hpp"
#include "daemon/ports/dpdk/memif.hpp"
#include "daemon/ports/dpdk/quirks.hpp"
#include "daemon/ports/dpdk/steering.hpp"

namespace braid::ports {
namespace {

constexpr std::size_t standard_mtu = 1500;

/// Each holds 3 to 5 MB. Receiving must outlast a stall, while a long transmit queue would only add delay.
constexpr Ethdev::Rings standard_rings{.receive = 2048, .transmit = 512};
constexpr Ethdev::Rings jumbo_rings{.receive = 512, .transmit = 128};
/// What drivers hold beyond their rings, in order to refill them in bulk.
constexpr std::size_t staged_buffers = 128;

/// How long a started memif client gets to finish its handshake. Others retry a failed start this often.
constexpr Duration restart_interval = 1s;
/// How late a change of the link is seen, against how often an idle daemon wakes.
constexpr Duration look_interval = 50ms;

std::size_t mtu_of(const config::Port& settings) {
    return settings.mtu.value_or(standard_mtu);
}

std::size_t pci_buffer_bytes(const config::Port& settings) {
    std::uint16_t vendor = 0;
    std::ifstream{"/sys/bus/pci/devices/" + settings.device + "/vendor"} >> std::hex >> vendor;
    return quirks::receive_buffer_bytes(mtu_of(settings), vendor);
}

Ethdev::Rings rings_for(const config::Port& settings) {
    if (settings.driver != config::Driver::pci) return {};
    return pci_buffer_bytes(settings) > quirks::smallest_buffer_bytes ? jumbo_rings : standard_rings;
}

Ethdev::Settings device_for(const config::Port& settings) {
    Ethdev::Settings device{
        .bus = settings.driver == config::Driver::pci ? Ethdev::Bus::pci : Ethdev::Bus::vdev,
        .device = settings.device,
        .mtu = mtu_of(settings),
        .queues = settings.lanes,
        .rings = rings_for(settings),
        .wants_interrupts = !memif::is_memif(settings.device),
        .wants_offloads = settings.offload};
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
    : name_(settings.name()),
      lanes_(settings.lanes),
      is_pci_(settings.driver == config::Driver::pci),
      reconnects_by_restart_(memif::is_client(settings.device)),
      pool_(dpdk.pool(pool_for(settings, node))),
      device_(device_for(settings), pool_, dpdk.device_mutex()),
      self_{settings.address.value_or(link_local_address(device_.mac())), device_.mac()},
      next_hops_(self_.address, settings.prefix_length, settings.gateway),
      inboxes_(make_inboxes(lanes_, mtu_of(settings))),
      state_{.device = name_,
             .driver = is_pci_ ? "pci" : "vdev",
             .address = self_.address,
             .mtu = mtu_of(settings)},
      igmp_(self_.address.value) {
    look_at_link();
    thread_ = std::jthread{[this](const std::stop_token& stop) { attend(stop); }};
}

engine::PortState Nic::check_in(std::uint8_t lane) {
    const std::lock_guard lock{mutex_};
    lanes_in_use_.set(lane, state_.up);

    engine::PortState state = state_;
    state.queue = lane;
    return state;
}

void Nic::set_groups(std::uint8_t lane, std::span<const Ipv4Address> groups) {
    joined_groups_.set(lane, groups);
    const std::lock_guard lock{mutex_};
    groups_by_lane_.at(lane).assign(groups.begin(), groups.end());
    std::set<Ipv4Address> distinct;
    for (const auto& of_lane : groups_by_lane_) distinct.insert(of_lane.begin(), of_lane.end());
    groups_.assign(distinct.begin(), distinct.end());
    igmp_.set_groups(groups_);
    filter_outdated_ = true;
    filter_wanted_.notify_one();
}

void Nic::on_query(const IgmpQuery& query, Instant now) {
    const std::lock_guard lock{mutex_};
    igmp_.on_query(query, now);
}

std::vector<IgmpMessage> Nic::take_due_igmp(Instant now) {
    const std::lock_guard lock{mutex_};
    return igmp_.take_due(now);
}

void Nic::attend(const std::stop_token& stop) {
    ::pthread_setname_np(::pthread_self(), "braid-link");
    for (;;) {
        std::unique_lock lock{mutex_};
        const bool outdated =
            filter_wanted_.wait_for(lock, stop, look_interval, [&] { return filter_outdated_; });
        lock.unlock();
        if (stop.stop_requested()) return;
        try {
            if (outdated) apply_groups();
            look_at_link();
        } catch (const std::bad_alloc&) {
            std::this_thread::sleep_for(look_interval);
        }
    }
}

void Nic::apply_groups() {
    std::unique_lock lock{mutex_};
    std::vector<Ipv4Address> groups = groups_;
    filter_outdated_ = false;
    lock.unlock();

    if (!device_.started() || (groups.empty() && !admits_groups_)) return;
    admits_groups_ = !groups.empty();
    if (admits_groups_) groups.push_back(all_systems);
    device_.admit_groups(groups);
}

/// True once no lane can be using its queues. None will again before the next look has found the link up.
bool Nic::out_of_use() {
    const std::lock_guard lock{mutex_};
    return !state_.up && lanes_in_use_.none();
}

void Nic::look_at_link() {
    const bool needs_restart = !device_.started() || (reconnects_by_restart_ && !device_.link().up);
    if (needs_restart && std::chrono::steady_clock::now() >= restart_due_ && out_of_use()) restart();

    const Ethdev::Link link = device_.link();
    const std::lock_guard lock{mutex_};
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

void Nic::restart() {
    const auto now = std::chrono::steady_clock::now();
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
    const int pause_error = device_.turn_off_pause_frames();
    // DPDK does not restore the list of groups that a start clears.
    apply_groups();
    if (!std::exchange(has_run_, true))
        log_abilities(lanes_ > 1 && steer_to_lanes(device_.id(), lanes_), pause_error);
}

void Nic::log_abilities(bool steers, int pause_error) const {
    const auto on_or_off = [](bool on) { return on ? "on" : "off"; };
    spdlog::info("port {}: checksum offload {}, receive interrupts {}{}", name_,
                 on_or_off(device_.fills_in_checksums()),
                 on_or_off(device_.interrupt_descriptor(0).has_value()),
                 lanes_ > 1 ? fmt::format(", steering to lanes {}", on_or_off(steers)) : "");
    if (pause_error == 0 || !is_pci_) return;
    // Virtual NICs have none to turn off, and answer as a driver does that lacks the call.
    spdlog::log(
        pause_error == ENOTSUP ? spdlog::level::info : spdlog::level::warn,
        "port {}: its driver cannot turn pause frames off ({}): if the NIC sends them, turn flow control "
        "off on the switch's port",
        name_, std::generic_category().message(pause_error));
}

}  // namespace braid::ports
