#include "daemon/engine/core.hpp"

#include <fmt/format.h>

#include "daemon/crypto/primitives.hpp"
#include "daemon/engine/report.hpp"
#include "daemon/transport/host_lookup.hpp"
#include "lb/path_choice.hpp"

namespace braid::engine {
namespace {

using ipc::StreamError;
using transport::Link;
using transport::Peer;
using Health = transport::PathHealth::State;

/// A host that has only just started gets two seconds to be discovered.
constexpr int connect_ticks = 20;
constexpr std::size_t most_greetings_waiting = 8192;

std::vector<Rate> speeds_of(std::span<const wire::LaneDescription> lanes) {
    std::vector<Rate> speeds(lanes.size());
    for (std::size_t lane = 0; lane < lanes.size(); ++lane)
        speeds[lane] = wire::speed_of_lane(lanes, static_cast<LaneIndex>(lane));
    return speeds;
}

sched::CoreScaler scaler_for(const Settings& settings, std::size_t lane_count) {
    std::vector<sched::LaneLoad> lanes(lane_count);
    for (std::size_t port = 0; port < settings.port_nodes.size(); ++port)
        lanes.at(port).node = settings.port_nodes[port];
    return {settings.cores, std::move(lanes), settings.worker_nodes};
}

std::string_view reason_for_leaving(StreamError why) {
    if (why == StreamError::timed_out) return "no path to it worked within peer_timeout";
    if (why == StreamError::key_mismatch) return "it has none of this host's keys any more";
    return "its daemon stopped or began anew";
}

}  // namespace

Core::Access::Access(Core& core, Effects& scratch) : core_(core), scratch_(scratch) {
    core_.mutex_.lock();
}

Core::Access::~Access() {
    core_.streams_.settle(core_.now_);
    // A watched client does not ring, so somebody has to be looking.
    if (core_.streams_.watching()) core_.crew_.wake_any();
    const bool any = !core_.effects_.empty();
    if (any) std::swap(scratch_, core_.effects_);
    core_.mutex_.unlock();
    if (any) scratch_.carry_out(core_.surroundings_);
}

Core::Core(Settings settings, std::size_t ports, Surroundings& surroundings)
    : surroundings_(surroundings),
      crew_(scaler_for(settings, ports + 1), ports + 1, effects_),
      mailboxes_(ports + 1, crew_),
      ports_(ports + 1),
      streams_(mailboxes_, std::span(ports_).first(ports), effects_),
      fan_ids_(~settings.seed),
      directory_({.name = std::move(settings.name),
                  .seed = settings.seed,
                  .lanes = ports,
                  .listed_peers = std::move(settings.listed_peers),
                  .peer_timeout = settings.peer_timeout,
                  .keys = settings.own_key ? std::vector{settings.own_key->key} : settings.keys,
                  .features = settings.own_key ? wire::feature::own_key : 0},
                 *this),
      membership_(directory_, settings.own_key, *this) {
    const auto [calling, called] = directory_.associate_with_self(static_cast<LaneIndex>(ports));
    for (const auto& peer : {called, calling}) {
        loopback_ = associations_[peer->our_association] = std::make_shared<Association>(peer, true);
        mailboxes_.tell_lanes(loopback_);
    }
    streams_.fairness().set_rules(std::move(settings.rules), now_);
}

bool Core::advance(Instant now) {
    now_ = std::max(now_, now);
    if (now_ >= next_tick_ && !stopped_) {
        directory_.tick(now_);
        membership_.tick(now_);
        for (PendingConnect& pending : pending_connects_) --pending.ticks_left;
        try_pending_connects();
        log_new_warnings();
    }
    if (now_ >= next_tick_) next_tick_ = next_tick_after(now_);
    crew_.advance(ports_, now_);
    return streams_.poll(now_);
}

StreamHandle Core::connect(std::string_view host, Service service, const ApplicationId& application,
                           std::shared_ptr<transport::StreamEnd> end) {
    StreamEntry& entry = streams_.add(transport::Stream::Role::connecting, service);
    streams_.attach(entry, application, std::move(end));
    return begin_connect(entry, host);
}

StreamHandle Core::open_fan(const FanSetup& setup, const ApplicationId& application,
                            std::shared_ptr<transport::StreamEnd> end) {
    StreamEntry& trunk = streams_.add(transport::Stream::Role::connecting, 0);
    streams_.attach(trunk, application, std::move(end));
    streams_.add_fan(trunk, setup,
                     {FanId{fan_ids_()}, keyed() ? std::optional(crypto::random_secret()) : std::nullopt});
    if (stopped_) trunk.stream.fail(StreamError::daemon_stopped);
    return trunk.handle;
}

StreamHandle Core::connect_branch(StreamHandle fan, std::string_view host, Service service,
                                  std::shared_ptr<transport::StreamEnd> end) {
    StreamEntry& entry = streams_.add(transport::Stream::Role::connecting, service);
    const StreamEntry* trunk = streams_.find(fan);
    if (trunk && trunk->fan && trunk->fan->wants_branch()) {
        streams_.attach(entry, trunk->application->id, std::move(end));
        trunk->fan->add_branch(entry, host);
    } else {
        entry.stream.attach(std::move(end));
        entry.stream.fail(stopped_ ? StreamError::daemon_stopped : StreamError::reset);
        streams_.touch(entry);
    }
    return begin_connect(entry, host);
}

StreamHandle Core::begin_connect(StreamEntry& entry, std::string_view host) {
    if (stopped_) entry.stream.fail(StreamError::daemon_stopped);
    PendingConnect pending{entry.handle, std::string(host), connect_ticks};
    if (!try_connect(pending)) pending_connects_.push_back(std::move(pending));
    return entry.handle;
}

bool Core::try_connect(const PendingConnect& pending) {
    StreamEntry* entry = streams_.find(pending.stream);
    if (!entry || entry->stream.failed()) return true;
    const transport::HostLookup found = transport::look_up(directory_, pending.host);
    if (found.error == StreamError::none) {
        streams_.open_towards(*entry, found.peer ? associations_.at(found.peer->our_association) : loopback_);
        return true;
    }
    if (pending.ticks_left > 0) return false;
    entry->stream.fail(found.error);
    streams_.touch(*entry);
    return true;
}

void Core::try_pending_connects() {
    std::erase_if(pending_connects_, [&](const PendingConnect& pending) { return try_connect(pending); });
}

bool Core::set_drained(std::string_view device, bool drained) {
    bool found = false;
    bool changed = false;
    for (PortStatus& lane : std::span(ports_).first(ports_.size() - 1)) {
        if (lane.state.device != device) continue;
        found = true;
        changed |= std::exchange(lane.drained, drained) != drained;
    }
    if (changed) {
        log(Severity::info, fmt::format("port {} is {}", device, drained ? "drained" : "enabled"));
        choose_all_paths();
    }
    return found;
}

void Core::stop() {
    stopped_ = true;
    membership_.stop();
    streams_.fail_all(StreamError::daemon_stopped);
    for (std::size_t lane = 0; lane < ports_.size(); ++lane) mailboxes_.post_to(static_cast<LaneIndex>(lane));
}

void Core::on_port_state(LaneIndex lane, const PortState& state) {
    const PortState before = std::exchange(ports_[lane].state, state);
    if (is_loopback(lane)) return;
    directory_.describe_lane(
        lane, {state.address, static_cast<std::uint16_t>(std::min<std::size_t>(state.mtu, 0xffff)),
               state.link_speed, state.queue});
    if (state.up == before.up && !before.device.empty()) return;
    if (state.queue == 0 && state.up) {
        log(Severity::info, fmt::format("port {} is up: {}, {}, MTU {}", state.device, state.driver,
                                        state.address.to_string(), state.mtu));
    } else if (state.queue == 0) {
        log(Severity::warning, fmt::format("port {} is down: {}", state.device, state.down_reason));
    }
    choose_all_paths();
}

std::shared_ptr<Association> Core::admit_path(AssociationId id, transport::LanePair lanes,
                                              const Neighbour& source) {
    const std::shared_ptr<Peer> peer =
        stopped_ || is_loopback(lanes.local) ? nullptr : directory_.confirm(id, now_);
    if (!peer || lanes.remote >= peer->lanes.size()) return nullptr;
    if (peer->links.try_emplace(lanes, Link{.lanes = lanes, .neighbour = source, .heard_at = now_}).second)
        on_changed(peer);
    return associations_.at(id);
}

void Core::on_path_report(const std::shared_ptr<Association>& association, Link& link,
                          const transport::PathReport& report) {
    const bool changed = link.report.state != report.state || link.report.drained != report.drained;
    const Health was = link.report.state;
    link.report = report;
    if (!changed || association->ended() || is_loopback(link.lanes.local)) return;

    const PortState& port = ports_[link.lanes.local].state;
    std::string path = describe_path(port, *association->peer, link);
    if (port.queue != 0 || link.neighbour.queue != 0)
        path += fmt::format(" between lanes {} and {}", port.queue, link.neighbour.queue);
    if (was == Health::up && report.state == Health::down) {
        log(Severity::warning,
            fmt::format("{} is down: {}", path,
                        port.up ? "its packets are no longer acknowledged" : port.down_reason));
    } else if (was == Health::down && report.state == Health::up) {
        log(Severity::info, path + " is up");
    }
    choose_paths(association);
    try_pending_connects();
}

void Core::send(transport::OutgoingGreeting greeting) {
    Mailbox& box = mailboxes_.post_to(greeting.header.source_lane);
    if (box.greetings.size() < most_greetings_waiting) box.greetings.push_back(std::move(greeting));
}

void Core::on_established(const std::shared_ptr<Peer>& peer) {
    associations_[peer->our_association] = std::make_shared<Association>(peer);
    log(Severity::info, fmt::format("peer {} joined", peer->name));
    membership_.on_established(*peer);
    on_changed(peer);
}

void Core::on_changed(const std::shared_ptr<Peer>& peer) {
    choose_paths(associations_.at(peer->our_association));
}

void Core::on_ended(const std::shared_ptr<Peer>& peer, StreamError why) {
    const std::shared_ptr<Association> association = associations_.extract(peer->our_association).mapped();
    for (const auto& [id, entry] : association->streams) {
        entry->stream.fail(why);
        streams_.touch(*entry);
    }
    log(association->streams.empty() ? Severity::info : Severity::warning,
        fmt::format("peer {} left: {} (streams lost: {})", peer->name, reason_for_leaving(why),
                    association->streams.size()));
    mailboxes_.tell_lanes(association);
}

/// A fan's key was given to its receivers, and one of those may just have been shut out.
void Core::on_key_dropped() {
    for (Fan& fan : streams_.fans()) fan.withdraw_key();
    for (const auto& [id, association] : associations_) {
        for (const auto& [stream, entry] : association->streams) {
            if (!entry->application) entry->fan_notice.reset();
        }
        if (!std::exchange(association->their_branches, {}).empty()) mailboxes_.tell_lanes(association);
    }
}

/// Both ends put the initiator on the left and use one tie-break, so that they choose the same paths.
void Core::choose_paths(const std::shared_ptr<Association>& association) {
    Peer& peer = *association->peer;
    std::vector<lb::PortPair> candidates;
    for (auto& [lanes, link] : peer.links) {
        link.chosen = false;
        const PortStatus& port = ports_[lanes.local];
        if (!port.state.up || port.drained || link.report.drained || link.report.state == Health::down)
            continue;
        candidates.push_back(peer.initiator ? lb::PortPair{lanes.local, lanes.remote}
                                            : lb::PortPair{lanes.remote, lanes.local});
    }
    std::ranges::sort(candidates);
    const std::vector<Rate> ours = speeds_of(directory_.lanes());
    const std::vector<Rate> theirs = speeds_of(peer.lanes);
    const auto spread =
        static_cast<std::uint32_t>(peer.our_association) ^ static_cast<std::uint32_t>(peer.their_association);

    peer.chosen.clear();
    for (const auto [left, right] : lb::choose_paths(candidates, peer.initiator ? ours : theirs,
                                                     peer.initiator ? theirs : ours, spread)) {
        Link& link = peer.links.at({static_cast<LaneIndex>(peer.initiator ? left : right),
                                    static_cast<LaneIndex>(peer.initiator ? right : left)});
        link.chosen = true;
        peer.chosen.push_back(&link);
    }
    mailboxes_.tell_lanes(association);
    for (Fan& fan : streams_.fans()) fan.on_paths_changed(*association);
}

void Core::choose_all_paths() {
    for (const auto& [daemon, entry] : directory_.entries()) {
        if (entry.established) on_changed(entry.established);
    }
}

void Core::log(Severity severity, std::string text, LogBudget& budget) {
    if (!budget.take(now_)) return;
    if (const std::uint64_t left_out = budget.take_left_out())
        text += fmt::format(" (after {} lines that were left out, as they came too fast)", left_out);
    effects_.log.push_back({severity, std::move(text)});
}

void Core::log_new_warnings() {
    std::set<std::string> warnings;
    for (std::string& warning : find_warnings(directory_, ports_, now_)) {
        if (!logged_warnings_.contains(warning)) log(Severity::warning, warning, warning_lines_);
        warnings.insert(std::move(warning));
    }
    logged_warnings_ = std::move(warnings);
}

}  // namespace braid::engine
