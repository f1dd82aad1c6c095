#include "daemon/engine/lane.hpp"

namespace braid::engine {
namespace {

using Turn = Departures::Turn;
using Health = transport::PathHealth::State;

constexpr unsigned refreshes_per_hello = 10;
constexpr unsigned eager_hellos = 3;
/// Loss timers wait for the receive queue to empty, but a queue that never does must not stop them.
constexpr unsigned most_bursts_before_timers = 64;
constexpr Duration bulk_memory = 500us;
constexpr Duration second_look = 250us;
constexpr Duration shortest_port_backoff = 10us;
constexpr Duration longest_port_backoff = 2ms;

/// The lower of two speeds, where zero means unknown.
Rate slower(Rate a, Rate b) {
    return a == Rate{} || b == Rate{} ? std::max(a, b) : std::min(a, b);
}

/// Late bytes hold up a message or the window if nothing else is left to send, and another path stands idle.
bool worth_rescuing(const Route& route, Instant now) {
    return !route.association->has_data(now) && route.association->multicast_backlogs == 0 &&
           std::ranges::any_of(route.association->peer->chosen, [&](const transport::Link* link) {
               return link != route.link && link->report.usable && link->report.in_flight == 0;
           });
}

/// Packet numbers go on, so no nonce comes twice even if a key comes back.
void follow_keys(Route& route, std::span<const transport::TrafficKeys> keys, transport::LanePair lanes) {
    if (std::ranges::equal(route.ciphers, keys, {}, &RouteCipher::cluster_key,
                           &transport::TrafficKeys::cluster_key))
        return;
    route.ciphers.clear();
    for (const transport::TrafficKeys& own : keys)
        route.ciphers.push_back(
            {own.cluster_key, std::make_shared<wire::PathCipher>(own.keys, lanes.local, lanes.remote)});
    route.addressing.cipher = route.ciphers.front().cipher;
}

}  // namespace

Lane::Lane(Core& core, Port& port, LaneIndex index, Instant now)
    : core_(core),
      port_(port),
      index_(index),
      keyed_(core.keyed() && !core.is_loopback(index)),
      multicaster_({index, state_, routes_, departures_, outward_shares_,
                    [this](Route& route, Instant at) { prepare(route, at); }}),
      subscriptions_(index, keyed_) {
    refresh(now);
}

void Lane::claim(Instant now, ReadClock read_clock) {
    if (now >= next_refresh_) refresh(now);
    const std::span<const Datagram> burst = port_.receive();
    // A packet must not seem to arrive before it did: the shortest round trip is remembered for good.
    now = latest_ = std::max(latest_, read_clock && !burst.empty() ? read_clock() : now);
    receive(burst, now);
    routes_.touch_those_due(now);
    pass_on_leaps(now);
    const bool turn_due =
        (!awaiting_port_.empty() && now >= port_retry_at_) || now >= multicaster_.next_timer();
    if (!moved_ && routes_.touched().empty() && !turn_due && !core_.has_mail(index_)) return;

    const std::size_t room = state_.up ? port_.room() : max_burst;
    departures_.set_room(room);
    port_backoff_ =
        room > 0 ? 0us : std::clamp(port_backoff_ * 3 / 2, shortest_port_backoff, longest_port_backoff);
    port_retry_at_ = now + port_backoff_;

    const Core::Access core(core_, effects_);
    arrivals_.claim(core->streams());
    apply_control(now);
    core->on_port_counters(index_, counters_);
    read_mail();
    if (core->stopped()) {
        say_goodbye();
        return;
    }
    for (Route* route : routes_.touched())
        advance(*route, full_bursts_ % most_bursts_before_timers == 0, now);
    core->streams().settle(now);
    plan_departures(now);
}

bool Lane::commit() {
    // Sending first gets acknowledgements out sooner. They are true already, since a claim always commits.
    const bool sent = departures_.send(state_.up ? &port_ : nullptr, counters_);
    arrivals_.place();
    subscriptions_.join_groups(port_);
    if (arrivals_.has_claims() || departures_.has_claims()) {
        const Core::Access core(core_, effects_);
        arrivals_.commit(core->streams());
        departures_.commit(core->streams());
        core->on_port_counters(index_, counters_);
    }
    return std::exchange(moved_, false) || sent;
}

Instant Lane::next_timer() const {
    return std::min({next_refresh_, routes_.next_timer(), multicaster_.next_timer(),
                     awaiting_port_.empty() ? never : port_retry_at_});
}

void Lane::refresh(Instant now) {
    next_refresh_ = Core::next_tick_after(now);
    const PortState before = std::exchange(state_, port_.refresh(now));
    if (before.up && !state_.up) {
        routes_.for_each([&](Route& route) {
            route.path.on_port_down();
            routes_.touch(route);
        });
    }
    refreshes_while_up_ = state_.up ? refreshes_while_up_ + 1 : 0;
    const bool hello_due =
        state_.up && (refreshes_while_up_ <= eager_hellos || refreshes_while_up_ % refreshes_per_hello == 0);

    const Core::Access core(core_, effects_);
    core->on_port_state(index_, state_);
    core->on_port_counters(index_, counters_);
    const bool loopback = core->is_loopback(index_);
    const Rate speed = loopback ? state_.link_speed : wire::speed_of_lane(core->directory().lanes(), index_);
    inward_grants_.set_link_speed(speed);
    outward_shares_.set_link_speed(speed);
    if (hello_due && !loopback && !core->stopped()) core->directory().say_hello(index_);
}

void Lane::pass_on_leaps(Instant now) {
    const bool inward = inward_grants_.take_leaps();
    if (!outward_shares_.take_leaps() && !inward) return;
    routes_.for_each([&](Route& route) {
        const bool grant_leapt = std::exchange(route.inward.leapt, false);
        if (grant_leapt) route.path.repeat_ack(now);
        if (std::exchange(route.outward.leapt, false) || grant_leapt) routes_.touch(route);
    });
}

void Lane::receive(std::span<const Datagram> burst, Instant now) {
    Bytes burst_bytes = 0;
    for (const Datagram& datagram : burst) burst_bytes += datagram.payload.size();
    counters_.rx_packets += burst.size();
    counters_.rx_bytes += burst_bytes;
    if (keyed_ && decrypted_.size() < burst_bytes) decrypted_.resize(burst_bytes);

    std::span<std::byte> room = decrypted_;
    for (const Datagram& datagram : burst) {
        const std::size_t size = datagram.payload.size();
        const bool sealed = keyed_ && size >= wire::sealed_envelope_bytes &&
                            wire::has_tag(wire::read_header(datagram.payload).kind);
        const std::span<std::byte> body = room.first(sealed ? size - wire::sealed_envelope_bytes : 0);
        room = room.subspan(body.size());
        const Fate fate = sealed ? take_in_sealed(datagram, body, now) : take_in_plain(datagram, now);
        if (fate == Fate::corrupt) ++counters_.rx_corrupt;
        if (fate == Fate::ignored) ++counters_.rx_ignored;
    }
    moved_ = !burst.empty() || port_.relayed();
    // A port drops frames that are not ours, so a burst may be short although more are waiting.
    full_bursts_ = burst.size() < max_burst / 4 ? 0 : full_bursts_ + 1;
}

Lane::Fate Lane::take_in_plain(const Datagram& datagram, Instant now) {
    const std::optional<wire::Packet> packet = wire::verify(datagram.payload);
    if (!packet) return Fate::corrupt;
    const wire::PacketKind kind = packet->header.kind;
    if (kind == wire::PacketKind::frames && !keyed_) return take_in_frames(*packet, datagram, now);
    if (kind == wire::PacketKind::multicast && !keyed_) return take_in_multicast(*packet, datagram, now);
    if (!wire::is_plain_greeting(kind) && kind != wire::PacketKind::sealed_greeting &&
        !wire::is_about_membership(kind))
        return Fate::ignored;
    greetings_.push_back({datagram.source, *packet});
    return Fate::taken;
}

Lane::Fate Lane::take_in_sealed(const Datagram& datagram, std::span<std::byte> body, Instant now) {
    const wire::Header header = wire::read_header(datagram.payload);
    if (header.kind == wire::PacketKind::sealed_multicast) {
        const Subscriptions::Feed* feed = subscriptions_.find(header);
        if (!feed) return Fate::ignored;
        if (!feed->cipher->open(header.number, datagram.payload, body)) return Fate::corrupt;
        return take_in_multicast({header, body}, datagram, now);
    }
    bool genuine = false;
    if (const Route* route = routes_.find(route_key(header.association, header.source_lane))) {
        genuine = std::ranges::any_of(route->ciphers, [&](const RouteCipher& own) {
            return own.cipher->open(header.number, datagram.payload, body);
        });
    } else if (const auto all = traffic_keys(header.association); !all.empty()) {
        // Only a genuine packet may open a path, or complete a handshake.
        genuine = std::ranges::any_of(all, [&](const transport::TrafficKeys& own) {
            return wire::PathCipher(own.keys, index_, header.source_lane)
                .open(header.number, datagram.payload, body);
        });
    } else {
        return Fate::ignored;
    }
    return genuine ? take_in_frames({header, body}, datagram, now) : Fate::corrupt;
}

std::vector<transport::TrafficKeys> Lane::traffic_keys(AssociationId association) {
    const Core::Access core(core_, effects_);
    return core->directory().traffic_keys(association);
}

bool Lane::parse(const wire::Packet& packet, LaneIndex destination) {
    const wire::Header& header = packet.header;
    heard_frames_.clear();
    return header.version == wire::current_version && header.destination_lane == destination &&
           header.number.value < wire::max_ordinal && wire::parse_frames(packet.body, heard_frames_);
}

Lane::Fate Lane::take_in_frames(const wire::Packet& packet, const Datagram& datagram, Instant now) {
    const wire::Header& header = packet.header;
    const wire::Frames& body = heard_frames_;
    if (!parse(packet, index_) || body.audience) return Fate::ignored;
    Route* route = route_of(header, datagram.source);
    if (!route || !deliver(*route, header.number, datagram, now)) return Fate::ignored;
    if (header.number == route->path.newest_received()) route->addressing.to = datagram.source;
    if (body.stream) controls_.push_back({route, body.stream});
    if (body.goodbye) controls_.push_back({route});
    return Fate::taken;
}

Lane::Fate Lane::take_in_multicast(const wire::Packet& packet, const Datagram& datagram, Instant now) {
    const Subscriptions::Feed* feed = subscriptions_.find(packet.header);
    wire::Frames& body = heard_frames_;
    if (!feed || !parse(packet, wire::every_lane) || !body.audience || body.audience->fan != feed->fan ||
        body.ack || body.grant)
        return Fate::ignored;
    for (const Subscriptions::Branch& branch : feed->branches) {
        const std::optional<wire::Seat> seat = body.audience->seat(branch.seat);
        Route* route = routes_.find(branch.route);
        if (!seat || seat->lane != index_ || !route) continue;
        if (body.data) {
            body.data->stream = branch.stream;
            body.data->congested = seat->congested;
        }
        if (!deliver(*route, seat->number, datagram, now)) return Fate::ignored;
    }
    return Fate::taken;
}

bool Lane::deliver(Route& route, PacketNumber number, const Datagram& datagram, Instant now) {
    const wire::Frames& body = heard_frames_;
    const Bytes size = datagram.payload.size();
    const bool after_gap = number > route.path.newest_received() + 1;
    if (!route.path.receive(number, body, size, datagram.congestion_marked, now)) return false;
    if (after_gap) inward_grants_.on_gap();

    routes_.touch(route);
    if (body.data) {
        arrivals_.add(*route.association, *body.data, body.audience.has_value());
        bulk_until_ = body.data->backlogged ? now + bulk_memory : now;
        inward_grants_.on_data(route.inward, size, body.data->backlogged, body.data->congested, now);
    }
    return true;
}

Route* Lane::route_of(const wire::Header& header, const Neighbour& source) {
    if (Route* route = routes_.find(route_key(header.association, header.source_lane))) return route;
    const Core::Access core(core_, effects_);
    const transport::LanePair lanes{index_, header.source_lane};
    const auto association = core->admit_path(header.association, lanes, source);
    return association ? update_route(association, association->peer->links.at(lanes)) : nullptr;
}

void Lane::apply_control(Instant now) {
    if (core_.stopped()) {
        controls_.clear();
        greetings_.clear();
    }
    for (const auto& [route, stream] : controls_) {
        if (!stream) {
            core_.directory().end(route->association->peer, ipc::StreamError::peer_stopped);
        } else if (!route->association->ended()) {
            core_.streams().on_frame(route->association, *stream);
        }
    }
    for (const auto& [source, packet] : greetings_) {
        const bool taken = wire::is_about_membership(packet.header.kind)
                               ? core_.membership().on_packet(index_, source, packet, now)
                               : core_.directory().on_greeting(index_, source, packet, now);
        if (!taken) ++counters_.rx_ignored;
    }
    controls_.clear();
    greetings_.clear();
}

void Lane::read_mail() {
    Mailbox& mail = core_.mailboxes().of(index_);
    for (const auto& association : mail.changed) {
        transport::Peer& peer = *association->peer;
        subscriptions_.update(*association, state_.queue);
        for (auto at = peer.links.lower_bound({index_, 0});
             at != peer.links.end() && at->first.local == index_; ++at) {
            const RouteKey key = route_key(peer.our_association, at->first.remote);
            if (association->ended()) {
                remove_route(key);
            } else if (at->second.chosen || routes_.find(key)) {
                update_route(association, at->second);
            }
        }
    }
    for (const RouteKey key : mail.nudged) {
        if (Route* route = routes_.find(key)) routes_.touch(*route);
    }
    const std::size_t greetings = std::min(mail.greetings.size(), departures_.room());
    for (auto& greeting : std::span(mail.greetings).first(greetings)) {
        if (ip_udp_header_bytes + wire::envelope_bytes + greeting.body.size() <= state_.mtu)
            departures_.add_greeting(std::move(greeting));
    }
    mail.greetings.erase(mail.greetings.begin(),
                         mail.greetings.begin() + static_cast<std::ptrdiff_t>(greetings));
    mail.changed.clear();
    mail.nudged.clear();
    // If the port took none, the rest wait for whatever brings us here next.
    mail.full.store(greetings > 0 && !mail.greetings.empty(), std::memory_order_relaxed);
}

Route* Lane::update_route(const std::shared_ptr<Association>& association, transport::Link& link) {
    const transport::Peer& peer = *association->peer;
    const RouteKey key = route_key(peer.our_association, link.lanes.remote);
    Route* route = routes_.find(key);
    if (!route) {
        if (std::exchange(link.had_route, true)) return nullptr;
        route = &routes_.add(key);
        route->association = association;
        route->link = &link;
        route->addressing.header = {
            .kind = keyed_ ? wire::PacketKind::sealed_frames : wire::PacketKind::frames,
            .source_lane = index_,
            .destination_lane = link.lanes.remote,
            .association = peer.their_association};
        if (keyed_) route->path.set_envelope_bytes(wire::sealed_envelope_bytes);
        route->inward.peer = route->outward.peer = static_cast<std::uint64_t>(peer.daemon);
    }
    assert(peer.traffic_keys.empty() != keyed_);
    follow_keys(*route, peer.traffic_keys, link.lanes);
    if (link.report.state != Health::up) route->addressing.to = link.neighbour;
    if (core_.is_loopback(index_)) {
        route->path.set_limits(state_.mtu, state_.link_speed);
    } else {
        const wire::LaneDescription& theirs = peer.lanes[link.lanes.remote];
        route->path.set_limits(std::min<std::size_t>(state_.mtu, theirs.mtu),
                               slower(state_.link_speed, theirs.link_speed));
    }
    route->path.set_chosen(link.chosen);
    route->path.set_drained(core_.ports()[index_].drained);
    routes_.touch(*route);
    return route;
}

void Lane::remove_route(RouteKey key) {
    Route* route = routes_.find(key);
    if (!route) return;
    inward_grants_.forget(route->inward);
    outward_shares_.forget(route->outward);
    if (route->awaits_port) awaiting_port_.erase(route);
    routes_.remove(key);
}

void Lane::advance(Route& route, bool caught_up, Instant now) {
    transport::Path& path = route.path;
    route.inward.wanted_weight = route.association->receive_weight;
    route.outward.wanted_weight = route.association->send_weight;
    path.set_share(outward_shares_.grant(route.outward));
    path.advance(caught_up, now);
    if (caught_up && path.take_overdue(now) && worth_rescuing(route, now)) path.hand_back();
    for (const transport::Outcome& outcome : path.outcomes())
        core_.streams().on_outcome(*route.association, route.link->lanes, outcome);
    path.outcomes().clear();
    // Its turn is coming, so it needs no nudge for what these outcomes set free.
    route.link->nudged = true;
}

void Lane::plan_departures(Instant now) {
    for (Route* route : routes_.touched()) {
        departures_.add_signals(*route, {inward_grants_.grant(route->inward), sched::PortGrants::lifetime},
                                now);
        if (!std::exchange(route->awaits_port, true)) awaiting_port_.push(route);
    }
    // Fans come last, so the routes must not take all the room every time.
    const std::size_t kept = multicaster_.wants_room() ? departures_.room() / 2 : 0;
    departures_.set_room(departures_.room() - kept);
    for (std::size_t turns = awaiting_port_.size(); turns > 0 && departures_.room() > 0; --turns) {
        give_turn(*awaiting_port_.pop(), now);
    }
    departures_.set_room(departures_.room() + kept);
    if (!core_.is_loopback(index_)) multicaster_.take_turns(core_.streams(), port_retry_at_, now);
    if (multicaster_.backlogged()) bulk_until_ = now + bulk_memory;

    for (Route* route : routes_.touched()) {
        transport::Link& link = *route->link;
        link.nudged = false;
        link.blocked = route->awaits_port || !route->path.window_open(now);
        if (route->awaits_port) route->next_turn_at = never;
        core_.on_path_report(route->association, link, route->path.report());
        const Instant due = std::min(route->path.next_timer(), route->next_turn_at);
        routes_.set_timer(*route, due <= now ? port_retry_at_ : due);
    }
    routes_.clear_touched();
}

void Lane::prepare(Route& route, Instant now) {
    if (route.touched) return;
    advance(route, false, now);
    routes_.touch(route);
}

void Lane::give_turn(Route& route, Instant now) {
    prepare(route, now);
    const Turn turn = departures_.take_turn(route, core_.streams(), outward_shares_, now);
    route.link->waiting = turn != Turn::held_back && turn != Turn::port_full;
    if (!route.link->waiting) bulk_until_ = now + bulk_memory;
    route.awaits_port = turn == Turn::port_full;
    if (route.awaits_port) awaiting_port_.push(&route);

    route.next_turn_at = never;
    if (turn == Turn::left_to_others) route.next_turn_at = now + second_look;
    if (turn == Turn::capped) route.next_turn_at = route.association->next_sendable_at();
    // A full window is opened by an acknowledgement, or by the timers that stand in for one.
    if (turn == Turn::held_back && route.path.window_open(now))
        route.next_turn_at = route.path.next_burst_at();
}

void Lane::say_goodbye() {
    multicaster_.stop();
    std::vector<RouteKey> done;
    routes_.for_each([&](Route& route) {
        if (departures_.room() == 0) return;
        if (!core_.is_loopback(index_)) departures_.add_goodbye(route);
        done.push_back(route_key(route.association->peer->our_association, route.link->lanes.remote));
    });
    for (const RouteKey key : done) remove_route(key);
    routes_.for_each([&](Route& route) { routes_.set_timer(route, port_retry_at_); });
    routes_.clear_touched();
}

}  // namespace braid::engine
