#include "daemon/ports/port_set.hpp"

#include "daemon/ports/dpdk_ports.hpp"

namespace braid::ports {

PortSet::PortSet(std::span<const config::Port> settings) {
    std::vector<config::Port> ports(settings.begin(), settings.end());
    for (config::Port& port : ports) {
        if (port.driver == config::Driver::automatic) port.driver = config::Driver::af_packet;
    }
    dpdk_ = std::make_unique<DpdkPorts>(ports);
    for (std::size_t number = 0; number < ports.size(); ++number) {
        for (DevicePort* lane : dpdk_->lanes_of(number)) lanes_.push_back(lane);
        nodes_.resize(lanes_.size(), dpdk_->node_of(number));
    }
}

PortSet::~PortSet() = default;

void PortSet::adopt_this_thread() const {
    if (dpdk_) Dpdk::adopt_this_thread();
}

}  // namespace braid::ports
