#include "daemon/ports/ethdev.hpp"

#include <rte_dev.h>
#include <rte_ethdev.h>

#include <algorithm>
#include <stdexcept>

#include "daemon/ports/dpdk_log.hpp"

namespace braid::ports {
namespace {

template <class Call>
void attempt(std::string_view what, Call call) {
    forget_dpdk_complaints();
    if (const int result = call(); result != 0) throw_dpdk_failure(what, result);
}

}  // namespace

Ethdev::Ethdev(const std::string& device, std::size_t mtu, rte_mempool& pool, std::mutex& device_mutex)
    : device_mutex_(device_mutex), name_(device.substr(0, device.find(','))) {
    const std::string arguments = device.substr(std::min(name_.size() + 1, device.size()));
    const std::lock_guard lock{device_mutex_};
    attempt("DPDK cannot make the device",
            [&] { return rte_eal_hotplug_add("vdev", name_.c_str(), arguments.c_str()); });
    try {
        attempt("not an Ethernet device", [&] { return rte_eth_dev_get_port_by_name(name_.c_str(), &id_); });
        configure(mtu, pool);
    } catch (const std::runtime_error&) {
        remove();
        throw;
    }
}

Ethdev::~Ethdev() {
    stop();
    const std::lock_guard lock{device_mutex_};
    remove();
}

void Ethdev::configure(std::size_t mtu, rte_mempool& pool) {
    rte_eth_conf settings{};
    settings.rxmode.mtu = static_cast<std::uint32_t>(mtu);
    attempt("cannot configure the device", [&] { return rte_eth_dev_configure(id_, 1, 1, &settings); });

    constexpr auto any_node = static_cast<unsigned>(SOCKET_ID_ANY);
    attempt("cannot make a receive queue",
            [&] { return rte_eth_rx_queue_setup(id_, 0, ring_descriptors, any_node, nullptr, &pool); });
    attempt("cannot make a transmit queue",
            [&] { return rte_eth_tx_queue_setup(id_, 0, ring_descriptors, any_node, nullptr); });
}

void Ethdev::remove() {
    rte_eal_hotplug_remove("vdev", name_.c_str());
}

void Ethdev::enable_promiscuous() {
    attempt("cannot keep the device promiscuous", [&] { return rte_eth_promiscuous_enable(id_); });
}

void Ethdev::start() {
    const std::lock_guard lock{device_mutex_};
    attempt("cannot start the device", [&] { return rte_eth_dev_start(id_); });
    started_ = true;
}

void Ethdev::stop() {
    const std::lock_guard lock{device_mutex_};
    if (started_) started_ = rte_eth_dev_stop(id_) != 0;
}

MacAddress Ethdev::mac() const {
    rte_ether_addr address{};
    attempt("cannot read the MAC address", [&] { return rte_eth_macaddr_get(id_, &address); });
    return std::to_array(address.addr_bytes);
}

Ethdev::Link Ethdev::link() const {
    rte_eth_link link{};
    if (!started_ || rte_eth_link_get_nowait(id_, &link) != 0) return {};
    return {.up = link.link_status == RTE_ETH_LINK_UP,
            .speed = link.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN ? Rate{} : Rate::megabits(link.link_speed)};
}

}  // namespace braid::ports
