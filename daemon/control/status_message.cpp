#include "daemon/control/status_message.hpp"

#include "daemon/control/optional_fields.hpp"

namespace braid::control {
namespace {

v1::Path::State to_message(engine::PathState state) {
    switch (state) {
        case engine::PathState::probing: return v1::Path::PROBING;
        case engine::PathState::up: return v1::Path::UP;
        case engine::PathState::drained: return v1::Path::DRAINED;
        case engine::PathState::down: break;
    }
    return v1::Path::DOWN;
}

engine::PathState from_message(v1::Path::State state) {
    switch (state) {
        case v1::Path::PROBING: return engine::PathState::probing;
        case v1::Path::UP: return engine::PathState::up;
        case v1::Path::DRAINED: return engine::PathState::drained;
        default: return engine::PathState::down;
    }
}

v1::Limit to_message(engine::Limit limit) {
    switch (limit) {
        case engine::Limit::application: return v1::APPLICATION;
        case engine::Limit::network: return v1::NETWORK;
        case engine::Limit::receiver: return v1::RECEIVER;
        case engine::Limit::cap: return v1::CAP;
        case engine::Limit::cpu: return v1::CPU;
        case engine::Limit::idle: break;
    }
    return v1::IDLE;
}

engine::Limit from_message(v1::Limit limit) {
    switch (limit) {
        case v1::APPLICATION: return engine::Limit::application;
        case v1::NETWORK: return engine::Limit::network;
        case v1::RECEIVER: return engine::Limit::receiver;
        case v1::CAP: return engine::Limit::cap;
        case v1::CPU: return engine::Limit::cpu;
        default: return engine::Limit::idle;
    }
}

v1::UnusedNic::Reason to_message(engine::UnusedNic::Reason reason) {
    switch (reason) {
        case engine::UnusedNic::Reason::default_route: return v1::UnusedNic::DEFAULT_ROUTE;
        case engine::UnusedNic::Reason::no_peer: return v1::UnusedNic::NO_PEER;
        case engine::UnusedNic::Reason::not_a_port: break;
    }
    return v1::UnusedNic::NOT_A_PORT;
}

engine::UnusedNic::Reason from_message(v1::UnusedNic::Reason reason) {
    switch (reason) {
        case v1::UnusedNic::DEFAULT_ROUTE: return engine::UnusedNic::Reason::default_route;
        case v1::UnusedNic::NO_PEER: return engine::UnusedNic::Reason::no_peer;
        default: return engine::UnusedNic::Reason::not_a_port;
    }
}

Ipv4Address to_address(const std::string& text) {
    return Ipv4Address::parse(text).value_or(Ipv4Address{});
}

void fill(v1::Port& message, const engine::PortStatus& port) {
    message.set_device(port.state.device);
    message.set_driver(port.state.driver);
    message.set_up(port.state.up);
    message.set_down_reason(port.state.down_reason);
    message.set_drained(port.drained);
    message.set_address(port.state.address.to_string());
    message.set_mtu(port.state.mtu);
    message.set_link_speed_bps(port.state.link_speed.bits_per_second());
    message.set_offload_refused(port.state.runs_refused);
    message.set_tx_bytes(port.counters.tx_bytes);
    message.set_rx_bytes(port.counters.rx_bytes);
    message.set_tx_packets(port.counters.tx_packets);
    message.set_rx_packets(port.counters.rx_packets);
    message.set_rx_corrupt(port.counters.rx_corrupt);
    message.set_rx_ignored(port.counters.rx_ignored);
    message.set_relayed_bytes(port.counters.relayed_bytes);
    message.set_limited_by(to_message(port.limited_by));
}

engine::PortStatus from_message(const v1::Port& message) {
    return {
        .state = {.device = message.device(),
                  .driver = message.driver(),
                  .up = message.up(),
                  .down_reason = message.down_reason(),
                  .address = to_address(message.address()),
                  .mtu = message.mtu(),
                  .link_speed = Rate::from_bits_per_second(message.link_speed_bps()),
                  .runs_refused = message.offload_refused()},
        .drained = message.drained(),
        .counters = {.tx_bytes = message.tx_bytes(),
                     .rx_bytes = message.rx_bytes(),
                     .tx_packets = message.tx_packets(),
                     .rx_packets = message.rx_packets(),
                     .rx_corrupt = message.rx_corrupt(),
                     .rx_ignored = message.rx_ignored(),
                     .relayed_bytes = message.relayed_bytes()},
        .limited_by = from_message(message.limited_by()),
    };
}

void fill(v1::Path& message, const engine::PathStatus& path) {
    message.set_device(path.device);
    message.set_remote_address(path.remote_address.to_string());
    message.set_state(to_message(path.state));
    message.set_mtu(path.mtu);
    message.set_rate_bps(path.rate.bits_per_second());
    message.set_round_trip_ns(path.round_trip.count());
    message.set_loss(path.loss);
    message.set_tx_bytes(path.tx_bytes);
    message.set_rx_bytes(path.rx_bytes);
    message.set_lost_packets(path.lost_packets);
    message.set_slow(path.slow);
    message.set_lossy(path.lossy);
    message.set_offload_broken(path.offload_broken);
    for (const std::string& relay : path.via) message.add_via(relay);
}

engine::PathStatus from_message(const v1::Path& message) {
    return {
        .device = message.device(),
        .remote_address = to_address(message.remote_address()),
        .state = from_message(message.state()),
        .mtu = message.mtu(),
        .rate = Rate::from_bits_per_second(message.rate_bps()),
        .round_trip = Duration{message.round_trip_ns()},
        .loss = message.loss(),
        .tx_bytes = message.tx_bytes(),
        .rx_bytes = message.rx_bytes(),
        .lost_packets = message.lost_packets(),
        .slow = message.slow(),
        .lossy = message.lossy(),
        .offload_broken = message.offload_broken(),
        .via = {message.via().begin(), message.via().end()},
    };
}

void fill(v1::Peer& message, const engine::PeerStatus& peer) {
    message.set_name(peer.name);
    for (const auto address : peer.addresses) message.add_addresses(address.to_string());
    message.set_reachable(peer.reachable);
    message.set_rate_bps(peer.rate.bits_per_second());
    message.set_streams(peer.streams);
    message.set_resent_bytes(peer.resent_bytes);
    message.set_limited_by(to_message(peer.limited_by));
    for (const auto& path : peer.paths) fill(*message.add_paths(), path);
    for (const auto& path : peer.missing_paths) {
        v1::MissingPath& entry = *message.add_missing_paths();
        entry.set_device(path.device);
        entry.set_remote_address(path.remote_address.to_string());
    }
    message.set_silent_ns(peer.silent_for.count());
}

engine::PeerStatus from_message(const v1::Peer& message) {
    engine::PeerStatus peer{
        .name = message.name(),
        .reachable = message.reachable(),
        .rate = Rate::from_bits_per_second(message.rate_bps()),
        .streams = message.streams(),
        .resent_bytes = message.resent_bytes(),
        .limited_by = from_message(message.limited_by()),
        .silent_for = Duration{message.silent_ns()},
    };
    for (const auto& address : message.addresses()) peer.addresses.push_back(to_address(address));
    for (const auto& path : message.paths()) peer.paths.push_back(from_message(path));
    for (const auto& path : message.missing_paths())
        peer.missing_paths.push_back({path.device(), to_address(path.remote_address())});
    return peer;
}

void fill(v1::Coflow& message, const engine::CoflowStatus& coflow) {
    message.set_id(coflow.id);
    message.set_incoming(coflow.incoming);
    message.set_streams(coflow.streams);
    message.set_bytes_left(coflow.bytes_left);
    message.set_time_left_ns(coflow.time_left.count());
    message.set_age_ns(coflow.age.count());
}

engine::CoflowStatus from_message(const v1::Coflow& message) {
    return {
        .id = message.id(),
        .incoming = message.incoming(),
        .streams = message.streams(),
        .bytes_left = message.bytes_left(),
        .time_left = Duration{message.time_left_ns()},
        .age = Duration{message.age_ns()},
    };
}

void fill(v1::Fan& message, const engine::FanStatus& fan) {
    message.set_receivers(fan.receivers);
    message.set_by_multicast(fan.by_multicast);
    for (const auto& host : fan.dropped) message.add_dropped(host);
}

engine::FanStatus from_message(const v1::Fan& message) {
    return {
        .receivers = message.receivers(),
        .by_multicast = message.by_multicast(),
        .dropped = {message.dropped().begin(), message.dropped().end()},
    };
}

void fill(v1::Application& message, const engine::ApplicationStatus& application) {
    message.set_name(application.name);
    if (application.user) message.set_user(*application.user);
    message.set_weight(application.weight);
    if (application.limit) message.set_limit_bps(application.limit->bits_per_second());
    message.set_has_rule(application.has_rule);
    message.set_limited_by(to_message(application.limited_by));
    message.set_streams(application.streams);
    message.set_tx_bytes(application.tx_bytes);
    message.set_rx_bytes(application.rx_bytes);
    message.set_multicast_tx_bytes(application.multicast_tx_bytes);
    message.set_multicast_rx_bytes(application.multicast_rx_bytes);
    message.set_compression_in_bytes(application.compression_in_bytes);
    message.set_compression_out_bytes(application.compression_out_bytes);
    message.set_coflows_ended(application.coflows_ended);
    for (const auto& coflow : application.coflows) fill(*message.add_coflows(), coflow);
    for (const auto& fan : application.fans) fill(*message.add_fans(), fan);
}

engine::ApplicationStatus from_message(const v1::Application& message) {
    engine::ApplicationStatus application{
        .name = message.name(),
        .user = user_of(message),
        .weight = message.weight(),
        .limit = limit_of(message),
        .has_rule = message.has_rule(),
        .limited_by = from_message(message.limited_by()),
        .streams = message.streams(),
        .tx_bytes = message.tx_bytes(),
        .rx_bytes = message.rx_bytes(),
        .multicast_tx_bytes = message.multicast_tx_bytes(),
        .multicast_rx_bytes = message.multicast_rx_bytes(),
        .compression_in_bytes = message.compression_in_bytes(),
        .compression_out_bytes = message.compression_out_bytes(),
        .coflows_ended = message.coflows_ended(),
    };
    for (const auto& coflow : message.coflows()) application.coflows.push_back(from_message(coflow));
    for (const auto& fan : message.fans()) application.fans.push_back(from_message(fan));
    return application;
}

void fill(v1::Cores& message, const engine::CoreStatus& cores) {
    message.set_active(cores.active);
    message.set_min(cores.min);
    message.set_max(cores.max);
    message.set_lane_moves(cores.lane_moves);
    for (const auto& worker : cores.workers) {
        v1::Worker& entry = *message.add_workers();
        for (const auto& device : worker.devices) entry.add_devices(device);
        entry.set_load(worker.load);
        entry.set_busy_ns(worker.busy_time.count());
        entry.set_limited_by(to_message(worker.limited_by));
    }
}

engine::CoreStatus from_message(const v1::Cores& message) {
    engine::CoreStatus cores{.active = message.active(),
                             .min = message.min(),
                             .max = message.max(),
                             .lane_moves = message.lane_moves()};
    for (const auto& worker : message.workers()) {
        cores.workers.push_back({.devices = {worker.devices().begin(), worker.devices().end()},
                                 .load = worker.load(),
                                 .busy_time = Duration{worker.busy_ns()},
                                 .limited_by = from_message(worker.limited_by())});
    }
    return cores;
}

}  // namespace

v1::HostStatus to_message(const engine::HostStatus& host) {
    v1::HostStatus message;
    message.set_name(host.name);
    for (const auto& port : host.ports) fill(*message.add_ports(), port);
    for (const auto& peer : host.peers) fill(*message.add_peers(), peer);
    fill(*message.mutable_cores(), host.cores);
    for (const auto& application : host.applications) fill(*message.add_applications(), application);
    for (const auto& warning : host.warnings) message.add_warnings(warning);
    for (const auto& id : host.key_ids) message.add_key_ids(id);
    for (const auto& peer : host.lost_peers) {
        v1::LostPeer& entry = *message.add_lost_peers();
        entry.set_name(peer.name);
        entry.set_reason(peer.reason);
        entry.set_ago_ns(peer.ago.count());
    }
    for (const auto& nic : host.unused_nics) {
        v1::UnusedNic& entry = *message.add_unused_nics();
        entry.set_device(nic.device);
        entry.set_reason(to_message(nic.reason));
    }
    return message;
}

engine::HostStatus from_message(const v1::HostStatus& message) {
    engine::HostStatus host{
        .name = message.name(),
        .cores = from_message(message.cores()),
        .warnings = {message.warnings().begin(), message.warnings().end()},
        .key_ids = {message.key_ids().begin(), message.key_ids().end()},
    };
    for (const auto& port : message.ports()) host.ports.push_back(from_message(port));
    for (const auto& peer : message.peers()) host.peers.push_back(from_message(peer));
    for (const auto& application : message.applications()) {
        host.applications.push_back(from_message(application));
    }
    for (const auto& peer : message.lost_peers())
        host.lost_peers.push_back({peer.name(), peer.reason(), Duration{peer.ago_ns()}});
    for (const auto& nic : message.unused_nics())
        host.unused_nics.push_back({nic.device(), from_message(nic.reason())});
    return host;
}

}  // namespace braid::control
