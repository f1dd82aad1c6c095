#include "daemon/ports/port_set.hpp"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include "daemon/ports/dpdk/dpdk_ports.hpp"
#include "daemon/ports/driver_choice.hpp"
#include "daemon/ports/kernel/interface_check.hpp"
#include "daemon/ports/kernel/numa.hpp"
#include "daemon/ports/port_error.hpp"
#include "daemon/ports/udp/udp_port.hpp"
#include "daemon/ports/udp/udp_socket.hpp"

namespace braid::ports {
namespace {

void settle_driver(config::Port& port) {
    if (port.driver != config::Driver::automatic) return;
    const Interface interface = checked_interface(port);
    const ipc::Descriptor raw_socket{::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0)};
    const DriverChoice choice =
        choose_driver(port, {.kernel_has_address = port.address ? kernel_has_address(*port.address)
                                                                : interface.address.has_value(),
                             .may_use_raw_sockets = raw_socket.get() >= 0});
    spdlog::info("port {} takes the {} driver: {}", port.name(), choice.name, choice.reason);
    port.driver = choice.driver;
}

}  // namespace

PortSet::PortSet(std::span<const config::Port> settings) {
    std::vector<config::Port> ports(settings.begin(), settings.end());
    std::vector<config::Port> for_dpdk;
    for (config::Port& port : ports) {
        naming_the_port(port, [&] {
            settle_driver(port);
            for (std::uint8_t queue = 0; port.driver == config::Driver::udp && queue < port.lanes; ++queue)
                udp_lanes_.push_back(std::make_unique<UdpPort>(port, queue));
        });
        if (port.driver != config::Driver::udp) for_dpdk.push_back(port);
    }
    if (!for_dpdk.empty()) dpdk_ = std::make_unique<DpdkPorts>(for_dpdk);

    auto next_udp_lane = udp_lanes_.begin();
    std::size_t next_dpdk_port = 0;
    for (const config::Port& port : ports) {
        if (port.driver == config::Driver::udp) {
            for (std::size_t queue = 0; queue < port.lanes; ++queue) lanes_.push_back(next_udp_lane++->get());
            nodes_.resize(lanes_.size(), node_of_interface(port.device));
        } else {
            for (DevicePort* lane : dpdk_->lanes_of(next_dpdk_port)) lanes_.push_back(lane);
            nodes_.resize(lanes_.size(), dpdk_->node_of(next_dpdk_port++));
        }
    }
}

PortSet::~PortSet() = default;

void PortSet::adopt_this_thread() const {
    if (dpdk_) Dpdk::adopt_this_thread();
}

}  // namespace braid::ports
