#include "daemon/engine/report.hpp"

#include <fmt/format.h>

#include "daemon/engine/limits.hpp"
#include "daemon/transport/host_lookup.hpp"

namespace braid::engine {
namespace {

using transport::Link;
using transport::Peer;
using Health = transport::PathHealth::State;

/// A restarted daemon overlaps with its old self until that is seen to be silent.
constexpr Duration restart_overlap = 1500ms;

PathState state_of(const Link& link, const PortStatus& port) {
    if (port.drained || link.report.drained) return PathState::drained;
    if (!port.state.up || link.report.state == Health::down) return PathState::down;
    return link.report.state == Health::up ? PathState::up : PathState::probing;
}

/// A path that is out of use is shown while one of its ports is too. After cables are swapped, neither is.
bool worth_showing(const Peer& peer, const Link& link) {
    const auto in_use = [&](LaneIndex transport::LanePair::* side) {
        return std::ranges::any_of(peer.chosen, [&](const Link* other) {
            return other->lanes.*side == link.lanes.*side && other->report.state == Health::up;
        });
    };
    const bool ever_worked = link.report.round_trip > Duration{};
    return link.chosen ||
           (ever_worked && !(in_use(&transport::LanePair::local) && in_use(&transport::LanePair::remote)));
}

/// Paths that share a port share its reported speed, until traffic has shown what each carries.
Rate rate_of(const Peer& peer) {
    Rate total;
    for (const Link* link : peer.chosen) {
        if (!link->report.usable) continue;
        const auto sharing = [&](LaneIndex transport::LanePair::* side) {
            return std::ranges::count_if(
                peer.chosen, [&](const Link* other) { return other->lanes.*side == link->lanes.*side; });
        };
        const LaneIndex remote = link->lanes.remote;
        const Rate remote_share =
            peer.lanes[remote].link_speed / static_cast<double>(sharing(&transport::LanePair::remote));
        total += link->report.rate_measured || remote_share == Rate{}
                     ? link->report.rate
                     : std::min(link->report.rate, remote_share);
    }
    return total;
}

PeerStatus report_peer(const Association& association, std::span<const PortStatus> ports) {
    const Peer& peer = *association.peer;
    PeerStatus status{.name = peer.name,
                      .reachable = peer.reachable(),
                      .rate = rate_of(peer),
                      .streams = association.streams.size(),
                      .resent_bytes = association.resent_bytes};
    for (const wire::LaneDescription& lane : peer.lanes) status.addresses.push_back(lane.address);
    for (const auto& [lanes, link] : peer.links) {
        if (!worth_showing(peer, link)) continue;
        const transport::PathReport& path = link.report;
        status.paths.push_back({.device = ports[lanes.local].state.device,
                                .remote_address = link.neighbour.address,
                                .state = state_of(link, ports[lanes.local]),
                                .mtu = path.mtu,
                                .rate = path.rate_measured ? path.rate : Rate{},
                                .round_trip = path.round_trip,
                                .loss = path.loss,
                                .tx_bytes = path.tx_bytes,
                                .rx_bytes = path.rx_bytes,
                                .lost_packets = path.lost_packets});
    }
    return status;
}

CoreStatus report_cores(Core& core) {
    const sched::CoreScaler& scaler = core.crew().scaler();
    CoreStatus status{.active = scaler.active(),
                      .min = scaler.range().min,
                      .max = scaler.range().max,
                      .lane_moves = core.crew().lane_moves()};
    for (std::size_t worker = 0; worker < scaler.active(); ++worker) {
        status.workers.push_back({.load = scaler.load_of(worker),
                                  .busy_time = core.crew().busy_time(worker),
                                  .limited_by = limit_of_worker(core, worker)});
    }
    for (std::size_t lane = 0; lane < core.ports().size(); ++lane) {
        status.workers[scaler.worker_of(lane)].devices.push_back(core.ports()[lane].state.device);
    }
    return status;
}

std::vector<ApplicationStatus> report_applications(Core& core) {
    const Fairness& fairness = core.streams().fairness();
    std::vector<ApplicationStatus> list;
    for (const auto& [id, application] : fairness.applications()) {
        list.push_back({.name = id.name,
                        .user = id.user,
                        .weight = application.sending.weight,
                        .limit = application.sending.cap.limit(),
                        .has_rule = application.sending.has_rule,
                        .limited_by = limit_of_application(core, application),
                        .streams = application.streams,
                        .tx_bytes = application.tx_bytes,
                        .rx_bytes = application.rx_bytes});
    }
    for (const sched::ApplicationRule& rule : fairness.rules().applications) {
        const auto follows_it = [&](const ApplicationStatus& any) {
            return any.has_rule && any.name == rule.name;
        };
        if (std::ranges::any_of(list, follows_it)) continue;
        list.push_back({.name = rule.name,
                        .user = rule.user,
                        .weight = rule.weight,
                        .limit = rule.limit,
                        .has_rule = true});
    }
    std::ranges::stable_sort(list, {}, &ApplicationStatus::name);
    return list;
}

void warn_of_mtus(const Peer& peer, std::span<const PortStatus> ports, std::vector<std::string>& warnings) {
    for (const Link* link : peer.chosen) {
        const PortState& port = ports[link->lanes.local].state;
        const std::size_t theirs = peer.lanes[link->lanes.remote].mtu;
        if (link->report.mtu_narrowed) {
            warnings.push_back(
                fmt::format("{} runs at MTU {}: larger packets are dropped on the way; enable jumbo "
                            "frames on the switch, or lower the ports' MTU",
                            describe_path(port, peer, *link), link->report.mtu));
        } else if (port.mtu != theirs) {
            warnings.push_back(
                fmt::format("{} runs at MTU {}: its ports have MTU {} and {}; give both the larger",
                            describe_path(port, peer, *link), std::min(port.mtu, theirs), port.mtu, theirs));
        }
    }
}

}  // namespace

std::string describe_path(const PortState& port, const Peer& peer, const Link& link) {
    return fmt::format("path from {} to {} ({})", port.device, peer.name, link.neighbour.address.to_string());
}

std::vector<std::string> find_warnings(const transport::Directory& directory,
                                       std::span<const PortStatus> ports, Instant now) {
    std::vector<std::string> warnings;
    std::vector<std::string_view> names{directory.name()};
    for (const auto& [daemon, entry] : directory.entries()) {
        if (entry.candidate && !entry.candidate->compatible) {
            warnings.push_back(
                fmt::format("{} speaks no protocol version that this daemon does; install the same "
                            "version of Braid on both",
                            entry.candidate->name));
        }
        const Peer* peer = entry.established.get();
        if (!peer || !peer->reachable()) continue;
        warn_of_mtus(*peer, ports, warnings);
        if (now - peer->phase_began_at < restart_overlap) continue;
        const auto same = [&](std::string_view name) { return transport::same_host_name(name, peer->name); };
        if (std::ranges::count_if(names, same) == 1) {
            warnings.push_back(fmt::format(
                "two live daemons have the name {}; give each host its own \"name\"", peer->name));
        }
        names.emplace_back(peer->name);
    }
    const auto real_ports = ports.first(ports.size() - 1);
    if (!real_ports.empty() && std::ranges::all_of(real_ports, &PortStatus::drained)) {
        warnings.emplace_back(
            "every port is drained, so streams to other hosts will time out; run \"braid port enable\"");
    }
    return warnings;
}

HostStatus report_status(Core& core) {
    HostStatus status{.name = core.directory().name(),
                      .ports = {core.ports().begin(), core.ports().end() - 1},
                      .cores = report_cores(core),
                      .applications = report_applications(core),
                      .warnings = find_warnings(core.directory(), core.ports(), core.now())};
    for (std::size_t lane = 0; lane < status.ports.size(); ++lane) {
        status.ports[lane].limited_by = limit_of_port(core, static_cast<LaneIndex>(lane));
    }
    for (const auto& [daemon, entry] : core.directory().entries()) {
        if (!entry.established) continue;
        const Association& association = core.association_of(*entry.established);
        status.peers.push_back(report_peer(association, core.ports()));
        status.peers.back().limited_by = limit_of_peer(core, association);
    }
    std::ranges::stable_sort(status.peers, {}, &PeerStatus::name);
    return status;
}

}  // namespace braid::engine
