#include "daemon/ports/dpdk/dpdk_ports.hpp"

#include "daemon/ports/dpdk/af_packet.hpp"
#include "daemon/ports/dpdk/ethdev_port.hpp"
#include "daemon/ports/dpdk/vfio.hpp"
#include "daemon/ports/kernel/numa.hpp"
#include "daemon/ports/port_error.hpp"
#include "daemon/ports/xdp/af_xdp.hpp"

namespace braid::ports {
namespace {

using config::Driver;
using Lanes = std::vector<std::unique_ptr<DevicePort>>;

int node_of_port(const config::Port& port) {
    if (port.driver == Driver::vdev) return unknown_node;
    return port.driver == Driver::pci ? node_of_pci_device(port.device) : node_of_interface(port.device);
}

void check_and_add(const config::Port& port, int node, Dpdk::Needs& needs) {
    if (port.driver == Driver::af_xdp) {
        af_xdp::check(port);
    } else if (port.driver == Driver::af_packet) {
        af_packet::check(port);
        needs.buffers[Dpdk::general_pool(node)] += DatagramQueue::max_held_buffers;
    } else {
        needs.buffers[Nic::pool_for(port, node)] += Nic::max_held_buffers(port);
    }
    if (port.driver == Driver::pci) {
        if (!check_vfio_device(port.device).behind_iommu) needs.physical_addresses = true;
        needs.pci_addresses.push_back(port.device);
    }
}

Lanes interface_lanes(const config::Port& port, const InterfaceDriver& driver) {
    const auto inboxes = make_inboxes(port.lanes, port.mtu.value_or(driver.max_mtu));
    const auto groups = std::make_shared<JoinedGroups>();
    Lanes lanes;
    while (lanes.size() < port.lanes) {
        const auto lane = static_cast<std::uint8_t>(lanes.size());
        lanes.push_back(std::make_unique<InterfacePort>(port, lane, driver, inboxes, groups));
    }
    return lanes;
}

Lanes make_lanes(const config::Port& port, std::size_t number, int node, std::optional<Dpdk>& dpdk) {
    if (port.driver == Driver::af_xdp) return interface_lanes(port, af_xdp::driver(port, node));
    if (port.driver == Driver::af_packet)
        return interface_lanes(port, af_packet::driver(port, number, node, *dpdk));

    const auto nic = std::make_shared<Nic>(port, node, *dpdk);
    Lanes lanes;
    while (lanes.size() < port.lanes) {
        lanes.push_back(std::make_unique<EthdevPort>(nic, static_cast<std::uint8_t>(lanes.size())));
    }
    return lanes;
}

}  // namespace

// Checks the ports first, which is quick, and then starts DPDK, which is not.
DpdkPorts::DpdkPorts(std::span<const config::Port> settings) {
    // Any worker may come to hold any lane, the loopback lane has one too, and this thread makes them all.
    Dpdk::Needs needs{.threads = config::lane_count(settings) + 2};
    for (const config::Port& port : settings) {
        nodes_.push_back(node_of_port(port));
        naming_the_port(port, [&] { check_and_add(port, nodes_.back(), needs); });
    }
    if (!needs.buffers.empty()) dpdk_.emplace(needs);

    for (const config::Port& port : settings) {
        const std::size_t number = lanes_.size();
        naming_the_port(port, [&] { lanes_.push_back(make_lanes(port, number, nodes_[number], dpdk_)); });
    }
}

std::vector<DevicePort*> DpdkPorts::lanes_of(std::size_t number) const {
    std::vector<DevicePort*> lanes;
    for (const auto& lane : lanes_.at(number)) lanes.push_back(lane.get());
    return lanes;
}

}  // namespace braid::ports
