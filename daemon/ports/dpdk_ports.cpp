#include "daemon/ports/dpdk_ports.hpp"

#include "daemon/ports/af_packet_port.hpp"
#include "daemon/ports/numa.hpp"
#include "daemon/ports/port_error.hpp"
#include "daemon/ports/vdev_port.hpp"

namespace braid::ports {
namespace {

std::vector<int> nodes_of(std::span<const config::Port> settings) {
    std::vector<int> nodes;
    for (const config::Port& port : settings) {
        nodes.push_back(port.driver == config::Driver::af_packet ? node_of_interface(port.device)
                                                                 : unknown_node);
    }
    return nodes;
}

/// Checks the ports first, which is quick, and then starts DPDK, which is not.
Dpdk start_dpdk_for(std::span<const config::Port> settings, std::span<const int> nodes) {
    std::map<int, std::size_t> buffers;
    for (std::size_t number = 0; number < settings.size(); ++number) {
        const config::Port& port = settings[number];
        if (port.driver == config::Driver::af_packet) {
            naming_the_port(port, [&] { AfPacketPort::check(port); });
            buffers[nodes[number]] += AfPacketPort::max_held_buffers;
        } else {
            buffers[nodes[number]] += VdevPort::max_held_buffers;
        }
    }
    // Any worker may come to hold any port, and this thread makes them all.
    const std::size_t workers = settings.size() + 1;
    return Dpdk{buffers, workers + 1};
}

std::unique_ptr<DevicePort> make_port(const config::Port& settings, std::size_t number, int node,
                                      Dpdk& dpdk) {
    if (settings.driver == config::Driver::vdev) return std::make_unique<VdevPort>(settings, dpdk);
    return std::make_unique<AfPacketPort>(settings, number, node, dpdk);
}

}  // namespace

DpdkPorts::DpdkPorts(std::span<const config::Port> settings)
    : nodes_(nodes_of(settings)), dpdk_(start_dpdk_for(settings, nodes_)) {
    for (const config::Port& port : settings) {
        const std::size_t number = ports_.size();
        naming_the_port(port, [&] { ports_.push_back(make_port(port, number, nodes_[number], dpdk_)); });
    }
}

std::vector<DevicePort*> DpdkPorts::lanes_of(std::size_t number) const {
    return {ports_.at(number).get()};
}

}  // namespace braid::ports
