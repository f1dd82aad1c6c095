#include "cli/status_view.hpp"

#include <fmt/core.h>

#include "cli/text.hpp"

namespace braid::cli {
namespace {

constexpr auto right = Table::Align::right;
constexpr const char* unknown = "-";

std::string rate_if_known(Rate rate) {
    return rate > Rate{} ? format_rate(rate) : unknown;
}

std::string address_if_known(Ipv4Address address) {
    return address != Ipv4Address{} ? address.to_string() : unknown;
}

std::string counted(std::size_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string ports_section(const std::vector<engine::PortStatus>& ports) {
    Table table({{"DEVICE"},
                 {"DRIVER"},
                 {"STATE"},
                 {"ADDRESS"},
                 {"MTU", right},
                 {"LINK", right},
                 {"SENT", right},
                 {"RECEIVED", right},
                 {"CORRUPT", right}});
    std::string reasons;
    for (const auto& port : ports) {
        const engine::PortState& state = port.state;
        table.add_row({state.device, state.driver, std::string{state_name(port)},
                       address_if_known(state.address), std::to_string(state.mtu),
                       rate_if_known(state.link_speed), format_bytes(port.counters.tx_bytes),
                       format_bytes(port.counters.rx_bytes), std::to_string(port.counters.rx_corrupt)});
        if (!state.up && !state.down_reason.empty()) {
            reasons +=
                fmt::format("  {} is down: {}\n", printable(state.device), printable(state.down_reason));
        }
    }
    return "\nPorts\n" + table.render() + reasons;
}

std::string peer_section(const engine::PeerStatus& peer) {
    std::string heading =
        fmt::format("\nPeer {}: {}", printable(peer.name), peer.reachable ? "reachable" : "unreachable");
    if (peer.rate > Rate{}) heading += ", " + format_rate(peer.rate);
    heading +=
        fmt::format(", {}, {} resent\n", counted(peer.streams, "stream"), format_bytes(peer.resent_bytes));
    if (peer.paths.empty()) return heading;

    Table table({{"DEVICE"},
                 {"REMOTE"},
                 {"STATE"},
                 {"RATE", right},
                 {"RTT", right},
                 {"LOSS", right},
                 {"MTU", right},
                 {"SENT", right},
                 {"RECEIVED", right}});
    for (const auto& path : peer.paths) {
        table.add_row({path.device, address_if_known(path.remote_address),
                       std::string{state_name(path.state)}, rate_if_known(path.rate),
                       path.round_trip > 0s ? format_duration(path.round_trip) : unknown,
                       fmt::format("{:.1f}%", path.loss * 100), std::to_string(path.mtu),
                       format_bytes(path.tx_bytes), format_bytes(path.rx_bytes)});
    }
    return heading + table.render();
}

std::string applications_section(const std::vector<engine::ApplicationStatus>& applications) {
    if (applications.empty()) return "\nApplications: none\n";
    Table table({{"NAME"},
                 {"UID", right},
                 {"WEIGHT", right},
                 {"STREAMS", right},
                 {"SENT", right},
                 {"RECEIVED", right}});
    for (const auto& application : applications) {
        table.add_row({application.name, std::to_string(application.user),
                       fmt::format("{:g}", application.weight), std::to_string(application.streams),
                       format_bytes(application.tx_bytes), format_bytes(application.rx_bytes)});
    }
    return "\nApplications\n" + table.render();
}

}  // namespace

std::string_view state_name(const engine::PortStatus& port) {
    if (port.drained) return "drained";
    return port.state.up ? "up" : "down";
}

std::string_view state_name(engine::PathState state) {
    switch (state) {
        case engine::PathState::probing: return "probing";
        case engine::PathState::up: return "up";
        case engine::PathState::drained: return "drained";
        case engine::PathState::down: break;
    }
    return "down";
}

std::string status_text(const engine::HostStatus& host) {
    std::string text = fmt::format("Host {}\nCores: {} active, min {}, max {}\n", printable(host.name),
                                   host.cores.active, host.cores.min, host.cores.max);
    text += ports_section(host.ports);
    if (host.peers.empty()) text += "\nPeers: none found yet\n";
    for (const auto& peer : host.peers) text += peer_section(peer);
    text += applications_section(host.applications);
    if (!host.warnings.empty()) text += "\nWarnings\n";
    for (const auto& warning : host.warnings) text += fmt::format("  {}\n", printable(warning));
    return text;
}

}  // namespace braid::cli
