#include "daemon/ports/port_set.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "daemon/ports/af_packet_port.hpp"
#include "daemon/ports/vdev_port.hpp"

namespace braid::ports {
namespace {

template <class Action>
void naming_the_port(const config::Port& port, Action action) {
    try {
        action();
    } catch (const std::runtime_error& error) {
        throw std::runtime_error{fmt::format("port {}: {}", port.name(), error.what())};
    }
}

/// Checks the ports first, which is quick, and then starts DPDK, which is not.
Dpdk start_dpdk_for(std::span<const config::Port> settings) {
    std::size_t buffers = 0;
    for (const config::Port& port : settings) {
        if (port.driver == config::Driver::af_packet) {
            naming_the_port(port, [&] { AfPacketPort::check(port); });
            buffers += AfPacketPort::max_held_buffers;
        } else {
            buffers += VdevPort::max_held_buffers;
        }
    }
    return Dpdk{buffers};
}

std::unique_ptr<DevicePort> make_port(const config::Port& settings, std::size_t number, Dpdk& dpdk) {
    if (settings.driver == config::Driver::vdev) return std::make_unique<VdevPort>(settings, dpdk);
    return std::make_unique<AfPacketPort>(settings, number, dpdk);
}

}  // namespace

PortSet::PortSet(std::span<const config::Port> settings) : dpdk_(start_dpdk_for(settings)) {
    for (const config::Port& port : settings) {
        naming_the_port(port, [&] { ports_.push_back(make_port(port, ports_.size(), dpdk_)); });
    }
}

std::vector<DevicePort*> PortSet::ports() const {
    std::vector<DevicePort*> ports;
    ports.reserve(ports_.size());
    for (const auto& port : ports_) ports.push_back(port.get());
    return ports;
}

}  // namespace braid::ports
