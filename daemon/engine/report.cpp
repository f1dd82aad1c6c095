#include "daemon/engine/report.hpp"

#include <fmt/ranges.h>

#include "daemon/engine/limits.hpp"
#include "daemon/transport/host_lookup.hpp"

namespace braid::engine {
namespace {

using transport::Link;
using transport::Peer;
using Health = transport::PathHealth::State;

/// A restarted daemon overlaps with its old self until that is seen to be silent.
constexpr Duration restart_overlap = 1500ms;
/// Two hellos in a row may be lost.
constexpr Duration hello_memory = 3500ms;
/// Anyone can claim to be a daemon of another version.
constexpr std::size_t most_named_strangers = 16;
constexpr std::size_t most_named_versions = 16;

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
Rate rate_of(const Peer& peer, std::span<const wire::LaneDescription> our_lanes) {
    Rate total;
    for (const Link* link : peer.chosen) {
        if (!link->report.usable) continue;
        const auto share_at = [&](LaneIndex transport::LanePair::* side,
                                  std::span<const wire::LaneDescription> lanes) {
            const auto paths = std::ranges::count_if(
                peer.chosen, [&](const Link* other) { return other->lanes.*side == link->lanes.*side; });
            const Rate share = wire::speed_of_lane(lanes, link->lanes.*side) / static_cast<double>(paths);
            return link->report.rate_measured || share == Rate{} ? link->report.rate : share;
        };
        total += std::min({link->report.rate, share_at(&transport::LanePair::local, our_lanes),
                           share_at(&transport::LanePair::remote, peer.lanes)});
    }
    return total;
}

/// Status shows one path between two ports, however many lanes they have.
void add_path(std::vector<PathStatus>& paths, PathStatus path) {
    const auto whole = std::ranges::find_if(paths, [&](const PathStatus& other) {
        return other.device == path.device && other.remote_address == path.remote_address;
    });
    if (whole == paths.end()) {
        paths.push_back(std::move(path));
        return;
    }
    if (path.state == PathState::up && whole->state != PathState::up) std::swap(path, *whole);
    if (path.state == whole->state) whole->rate += path.rate;
    whole->tx_bytes += path.tx_bytes;
    whole->rx_bytes += path.rx_bytes;
    whole->lost_packets += path.lost_packets;
}

std::vector<PortStatus> report_ports(Core& core) {
    std::vector<PortStatus> ports;
    for (LaneIndex lane = 0; !core.is_loopback(lane); ++lane) {
        const PortStatus& own = core.ports()[lane];
        if (own.state.queue == 0) {
            ports.push_back(own);
        } else {
            ports.back().counters += own.counters;
        }
        ports.back().limited_by = std::max(ports.back().limited_by, limit_of_port(core, lane));
    }
    return ports;
}

std::size_t port_number(std::span<const PortStatus> lanes, LaneIndex lane) {
    return std::ranges::count_if(lanes.first(lane + 1),
                                 [](const PortStatus& each) { return each.state.queue == 0; }) -
           1;
}

PeerStatus report_peer(Core& core, const Association& association) {
    const std::span<const PortStatus> ports = core.ports();
    const Peer& peer = *association.peer;
    PeerStatus status{.name = peer.name,
                      .reachable = peer.reachable(),
                      .rate = rate_of(peer, core.directory().lanes()),
                      .streams = association.streams.size(),
                      .resent_bytes = association.resent_bytes};
    for (const wire::LaneDescription& lane : peer.lanes) {
        if (lane.queue == 0) status.addresses.push_back(lane.address);
    }
    for (const auto& [lanes, link] : peer.links) {
        if (link.report.usable || core.now() - link.heard_at < hello_memory) {
            status.port_bits |= std::uint64_t{1} << port_number(ports, lanes.local);
        }
        if (!worth_showing(peer, link)) continue;
        const transport::PathReport& path = link.report;
        add_path(status.paths, {.device = ports[lanes.local].state.device,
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
        const PortState& port = core.ports()[lane].state;
        status.workers[scaler.worker_of(lane)].devices.push_back(
            port.queue == 0 ? port.device : fmt::format("{}/{}", port.device, port.queue));
    }
    return status;
}

std::vector<CoflowStatus> report_coflows(const Application& application, Instant now) {
    std::vector<CoflowStatus> list;
    for (const bool incoming : {false, true}) {
        std::vector<const Coflow*> ranked;
        for (const auto& [id, coflow] : application.coflows.of(incoming)) ranked.push_back(&coflow);
        std::ranges::stable_sort(ranked, {}, &Coflow::rank);
        for (const Coflow* coflow : ranked) {
            list.push_back({.id = coflow->id,
                            .incoming = incoming,
                            .streams = coflow->streams,
                            .bytes_left = coflow->left,
                            .time_left = coflow->time_left,
                            .age = std::max(now, coflow->began_at) - coflow->began_at});
        }
    }
    return list;
}

ApplicationStatus report_totals(const ApplicationId& id, const ApplicationTotals& totals,
                                const sched::Rules& rules) {
    const sched::ApplicationRule* rule = rules.find(id.name, id.user);
    return {.name = id.name,
            .user = id.user,
            .weight = rule ? rule->weight : 1,
            .limit = rule ? rule->limit : std::nullopt,
            .has_rule = rule != nullptr,
            .tx_bytes = totals.tx_bytes,
            .rx_bytes = totals.rx_bytes,
            .multicast_tx_bytes = totals.multicast_bytes.outgoing,
            .multicast_rx_bytes = totals.multicast_bytes.incoming,
            .compression_in_bytes = totals.compression.body_bytes,
            .compression_out_bytes = totals.compression.sent_bytes,
            .coflows_ended = totals.coflows_ended};
}

std::vector<ApplicationStatus> report_applications(Core& core) {
    const Fairness& fairness = core.streams().fairness();
    std::vector<ApplicationStatus> list;
    for (const auto& [id, application] : fairness.applications()) {
        ApplicationStatus& status = list.emplace_back(report_totals(id, application, fairness.rules()));
        status.limited_by = limit_of_application(core, application);
        status.streams = application.streams;
        status.coflows = report_coflows(application, core.now());
        for (const Fan& fan : core.streams().fans()) {
            if (fan.trunk().application == &application) status.fans.push_back(fan.status());
        }
    }
    for (const auto& [user, entries] : fairness.idle_applications().by_user()) {
        for (const IdleApplications::Entry& entry : entries)
            list.push_back(report_totals({entry.name, user}, entry.totals, fairness.rules()));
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
    std::ranges::sort(list, {}, [](const ApplicationStatus& each) { return std::tie(each.name, each.user); });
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

void warn_of_blocked_lanes(const Peer& peer, std::span<const PortStatus> ports,
                           std::vector<std::string>& warnings) {
    for (const auto& [lanes, link] : peer.links) {
        const PortState& port = ports[lanes.local].state;
        const std::size_t queue = std::max(port.queue, link.neighbour.queue);
        if (queue == 0 || link.report.state != Health::down || link.report.round_trip > Duration{}) continue;
        const auto first = peer.links.find({static_cast<LaneIndex>(lanes.local - port.queue),
                                            static_cast<LaneIndex>(lanes.remote - link.neighbour.queue)});
        if (first == peer.links.end() || first->second.report.state != Health::up) continue;
        warnings.push_back(
            fmt::format("{} works on its first lane, but not on UDP port {}; let that through the firewalls",
                        describe_path(port, peer, link), udp_port + queue));
    }
}

std::vector<std::string> key_ids_of(const transport::Gate& gate) {
    std::vector<std::string> ids;
    for (const wire::ClusterKey& key : gate.keys()) ids.push_back(wire::to_string(key.id));
    return ids;
}

std::string describe_keys(const std::vector<std::string>& ids) {
    return ids.empty() ? "no key" : fmt::format("key {}", fmt::join(ids, " and "));
}

void warn_of_strangers(const transport::Directory& directory, std::vector<std::string>& warnings) {
    const transport::Gate& gate = directory.gate();
    std::size_t named = 0;
    for (const auto& [name, stranger] : gate.strangers()) {
        // While a key changes, a peer's greetings under the other one are still about.
        if (transport::look_up(directory, name).peer) continue;
        if (++named > most_named_strangers) {
            warnings.emplace_back("further hosts are seen but not joined; a connect to one of them names it");
            return;
        }
        std::vector<std::string> theirs(stranger.keys.size());
        std::ranges::transform(stranger.keys, theirs.begin(), wire::to_string);
        const bool both_keyed = gate.keyed() && !theirs.empty();
        warnings.push_back(fmt::format(
            R"(key mismatch: {} ({}) is seen but not joined: it has {}, and this host has {}; to add a host, {}run )"
            R"("sudo braid invite" on a member, then "sudo braid join" with its code on the newcomer)",
            name, stranger.address.to_string(), describe_keys(theirs), describe_keys(key_ids_of(gate)),
            both_keyed ? "" : R"(restart the open one without "key_file: none", and )"));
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
    warn_of_strangers(directory, warnings);
    if (directory.full()) {
        warnings.push_back(
            fmt::format("{} daemons are peers, which is the limit, so further ones are refused; separate the "
                        "clusters with keys",
                        transport::Directory::max_peers));
    }
    std::size_t other_versions = 0;
    for (const auto& [daemon, entry] : directory.entries()) {
        if (entry.candidate && !entry.candidate->compatible && ++other_versions <= most_named_versions) {
            warnings.push_back(
                fmt::format("{} speaks no protocol version that this daemon does; install the same "
                            "version of Braid on both",
                            entry.candidate->name));
        }
        const Peer* peer = entry.established.get();
        if (!peer || !peer->reachable()) continue;
        warn_of_mtus(*peer, ports, warnings);
        warn_of_blocked_lanes(*peer, ports, warnings);
        if (now - peer->phase_began_at < restart_overlap) continue;
        const auto same = [&](std::string_view name) { return transport::same_host_name(name, peer->name); };
        if (std::ranges::count_if(names, same) == 1) {
            warnings.push_back(fmt::format(
                "two live daemons have the name {}; give each host its own \"name\"", peer->name));
        }
        names.emplace_back(peer->name);
    }
    const auto real_ports = ports.first(ports.size() - 1);
    for (std::size_t lane = 0; lane < real_ports.size(); ++lane) {
        const PortState& own = real_ports[lane].state;
        if (!own.up && real_ports[lane - own.queue].state.up)
            warnings.push_back(fmt::format("lane {}/{} is down: {}", own.device, own.queue, own.down_reason));
    }
    if (!real_ports.empty() && std::ranges::all_of(real_ports, &PortStatus::drained)) {
        warnings.emplace_back(
            "every port is drained, so streams to other hosts will time out; run \"braid port enable\"");
    }
    // A port's lanes all have the same complaint.
    std::ranges::sort(warnings);
    warnings.erase(std::unique(warnings.begin(), warnings.end()), warnings.end());
    return warnings;
}

HostStatus report_status(Core& core) {
    HostStatus status{.name = core.directory().name(),
                      .ports = report_ports(core),
                      .cores = report_cores(core),
                      .applications = report_applications(core),
                      .warnings = find_warnings(core.directory(), core.ports(), core.now()),
                      .key_ids = key_ids_of(core.directory().gate())};
    for (const auto& [daemon, entry] : core.directory().entries()) {
        if (!entry.established) continue;
        const Association& association = core.association_of(*entry.established);
        status.peers.push_back(report_peer(core, association));
        status.peers.back().limited_by = limit_of_peer(core, association);
    }
    std::ranges::stable_sort(status.peers, {}, &PeerStatus::name);
    return status;
}

}  // namespace braid::engine
