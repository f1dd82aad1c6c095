#include "daemon/worker/lane.hpp"

namespace braid::engine {
namespace {

using Turn = TxBatch::Turn;
using Health = transport::PathHealth::State;

/// Loss timers wait for the receive queue to empty, but a queue that never does must not stop them.
constexpr unsigned most_bursts_before_timers = 64;
/// A port drops frames that are not ours, so a burst of this many may have been a full one.
constexpr std::size_t large_burst = max_burst / 4;
/// Longer than a worker takes to come round its lanes, so it has lost its core in between.
constexpr Duration longest_step = 1ms;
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
           std::ranges::any_of(route.association->chosen, [&](const SharedPath* other) {
               return other != route.shared && other->report.usable && other->report.in_flight == 0;
           });
}

/// Packet numbers go on, so no nonce comes twice even if a key comes back.
void follow_keys(Route& route, std::span<const wire::TrafficKeys> keys, LanePair lanes) {
    if (std::ranges::equal(route.ciphers, keys, {}, &RouteCipher::cluster_key,
                           &wire::TrafficKeys::cluster_key))
        return;
    route.ciphers.clear();
    for (const wire::TrafficKeys& own : keys)
        route.ciphers.push_back({own.cluster_key, std::make_shared<wire::PathCipher>(
                                                      own.keys, source_lane_of(lanes), lanes.remote)});
    route.hop.set_keys(keys, lanes);
    route.addressing.cipher = route.ciphers.front().cipher;
}

}  // namespace

Lane::Lane(const Setup& setup, const MakeLaneMulticast& make_multicast, Instant now)
    : index_(setup.index),
      keyed_(setup.keyed),
      loopback_(setup.loopback),
      port_(setup.port),
      channel_(setup.channels[index_]),
      sets_(setup.sets),
      cluster_clock_(setup.cluster_clock),
      surroundings_(setup.surroundings),
      relay_({index_, state_, routes_, inward_grants_, outward_shares_, counters_, tempo_, setup.channels,
              setup.workers}),
      multicast_(make_multicast({index_, keyed_, state_, routes_, tx_, outward_shares_,
                                 std::bind_front(&Lane::prepare, this),
                                 std::bind_front(&LaneReceiver::deliver, &receiver_),
                                 [this](Route& route, const wire::DataFrame& data) {
                                     receiver_.batch().add(*route.association, data, true);
                                 }})),
      receiver_({index_, keyed_, routes_, inward_grants_, counters_, tempo_, channel_, *multicast_, relay_}) {
    refresh(now);
}

void Lane::claim(Instant now, ReadClock read_clock) {
    if (now >= next_refresh_) refresh(now);
    const bool ordered = channel_.has_orders && channel_.has_orders.exchange(false);
    if (ordered) follow_orders(now);
    lateness_.advance(now);
    // A timer must not take for lost what an unread packet acknowledges.
    const bool skip = std::exchange(skip_receive_, false) && full_bursts_ == 0 && now < next_timer();
    const std::span<const Datagram> burst = skip ? std::span<const Datagram>{} : port_.receive();
    // A packet must not seem to arrive before it did: the shortest round trip is remembered.
    now = std::max(latest_, read_clock && !burst.empty() ? read_clock() : now);
    if (now - std::exchange(latest_, now) > longest_step || full_bursts_ == 0) catching_up_since_ = now;
    receiver_.receive(burst, catching_up_since_, now);
    if (receiver_.take_manager_wanted()) surroundings_.wake_manager();
    moved_ = !burst.empty() || port_.relayed();
    const bool more_may_wait = burst.size() >= large_burst || (!burst.empty() && port_.stopped_for_size());
    full_bursts_ = more_may_wait ? full_bursts_ + 1 : 0;

    routes_.touch_those_due(now);
    pass_on_leaps(now);
    relay_.read_mail();
    const bool turn_due = (waits_for_port() && now >= port_retry_at_) || now >= multicast_backlog_.next_timer;
    if (!moved_ && !ordered && routes_.touched().empty() && !turn_due && !sets_.has_mail_for(index_)) return;

    claimed_ = true;
    find_room(now);
    add_greetings();
    Access access(sets_, effects_, now);
    receiver_.claim(access);
    read_mail(access);
    if (stopped_) return say_goodbye(now);
    for (Route* route : routes_.touched()) {
        access.to(route->association->set);
        advance(*route, full_bursts_ % most_bursts_before_timers == 0, now);
    }
    access.settle();
    plan_burst(access, now);
}

bool Lane::commit() {
    // Sending first gets acknowledgements out sooner. They are true already, since a claim always commits.
    const bool sent = tx_.send(state_.up ? &port_ : nullptr, counters_);
    claimed_ = false;
    receiver_.batch().place();
    multicast_->join_groups(port_);
    if (sent || moved_) channel_.publish(counters_);

    Access access(sets_, effects_, latest_);
    receiver_.batch().commit(access);
    tx_.commit(access);
    return std::exchange(moved_, false) || sent;
}

std::size_t Lane::relay_at_once(std::span<TransitQueue::Packet> packets) {
    if (claimed_ || !state_.up || waits_for_port() || relay_.has_mail()) return 0;
    latest_ = std::max(latest_, packets.back().seen_at);
    std::size_t sent = 0;
    while (sent < packets.size()) {
        const std::size_t count = std::min(port_.room(), packets.size() - sent);
        if (count == 0) break;
        relay_.send(port_, packets.subspan(std::exchange(sent, sent + count), count), latest_);
        port_.flush();
    }
    channel_.publish(counters_);
    return sent;
}

Instant Lane::next_timer() const {
    return std::min({next_refresh_, routes_.next_timer(), multicast_backlog_.next_timer,
                     lateness_.next_timer(), waits_for_port() ? port_retry_at_ : never});
}

void Lane::refresh(Instant now) {
    next_refresh_ = next_tick_after(now);
    skip_receive_ = false;
    channel_.publish(counters_);
    relay_.forget_idle_paths(now);
    bool runs_vanish = false;
    bool far = false;
    routes_.for_each([&](const Route& route) {
        runs_vanish |= route.path.runs_vanish();
        far |= route.path.is_far();
    });
    channel_.has_far_path.store(far, std::memory_order_relaxed);
    tx_.set_multicasts_join(!runs_vanish);
    const PortState before = std::exchange(state_, port_.refresh(now));
    if (state_ == before) return;
    tx_.set_costly_packets(state_.costly_packets);
    // One port may have taken another's place since the last look.
    const bool gone =
        before.up && (!state_.up || state_.device != before.device || state_.driver != before.driver);
    routes_.for_each([&](Route& route) {
        if (gone) route.path.on_port_down();
        if (state_.up) route.path.cap_mtu(state_.mtu);
        routes_.touch(route);
    });
    channel_.post_state(state_);
    surroundings_.wake_manager();
}

void Lane::follow_orders(Instant now) {
    stopped_ = channel_.stopped;
    greetings_wait_ = true;
    lateness_.follow_orders(now);
    inward_grants_.set_link_speed(channel_.speed);
    outward_shares_.set_link_speed(channel_.speed);
    if (!receiver_.fetch_admitted()) return;
    Access access(sets_, effects_, now);
    read_mail(access);
}

void Lane::find_room(Instant now) {
    const std::size_t room = state_.up ? port_.room() : max_burst;
    tx_.set_room(room);
    port_backoff_ =
        room > 0 ? 0us : std::clamp(port_backoff_ * 3 / 2, shortest_port_backoff, longest_port_backoff);
    port_retry_at_ = now + port_backoff_;
}

void Lane::add_greetings() {
    if (!greetings_wait_) return;
    greetings_wait_ = channel_.take_greetings(tx_.room(), greetings_);
    for (wire::OutgoingGreeting& greeting : greetings_) {
        if (ip_udp_header_bytes + wire::envelope_bytes + greeting.body.size() <= state_.mtu)
            tx_.add_greeting(std::move(greeting));
    }
    greetings_.clear();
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

void Lane::read_mail(Access& access) {
    for_each_bit(sets_.take_mail_for(index_), [&](std::size_t set) {
        LaneMail& mail = access.to(sets_[set]).mail_for(index_);
        for (const auto& association : mail.changed) follow(association);
        for (const RouteKey key : mail.nudged) {
            if (Route* route = routes_.find(key)) routes_.touch(*route);
        }
        mail.changed.clear();
        mail.nudged.clear();
    });
}

void Lane::follow(const std::shared_ptr<Association>& association) {
    multicast_->follow(*association);
    auto& paths = association->paths;
    for (auto at = paths.lower_bound({index_, 0}); at != paths.end() && at->first.local == index_; ++at) {
        const RouteKey key = route_key(association->peer.our_id, at->first.remote);
        if (association->ended) {
            remove_route(key);
        } else if (at->second.chosen || at->second.admitted || routes_.find(key)) {
            update_route(association, at->second);
        }
    }
}

void Lane::update_route(const std::shared_ptr<Association>& association, SharedPath& shared) {
    const PeerIdentity& peer = association->peer;
    const RouteKey key = route_key(peer.our_id, shared.lanes.remote);
    Route* route = routes_.find(key);
    if (!route) {
        if (std::exchange(shared.had_route, true)) return;
        route = &routes_.add(key);
        route->association = association;
        route->shared = &shared;
        route->addressing.header = {
            .kind = keyed_ ? wire::PacketKind::sealed_frames : wire::PacketKind::frames,
            .source_lane = source_lane_of(shared.lanes),
            .destination_lane = unmarked(shared.lanes.remote),
            .association = peer.their_id};
        route->path.set_envelope_bytes((keyed_ ? wire::sealed_envelope_bytes : wire::envelope_bytes) +
                                       (is_relayed(shared.lanes.remote) ? wire::relay_header_bytes : 0));
        route->path.set_probed_while_unchosen(!is_relayed(shared.lanes.remote));
        route->inward.peer = route->outward.peer = static_cast<std::uint64_t>(peer.daemon);
    }
    assert(association->traffic_keys.empty() != keyed_);
    follow_keys(*route, association->traffic_keys, shared.lanes);
    routes_.set_number(*route, shared.number);
    if (is_relayed(shared.lanes.remote)) {
        follow_way(*route, shared);
    } else if (shared.report.state != Health::up) {
        route->addressing.to = shared.neighbour;
    }
    route->path.set_limits(loopback_ ? state_.mtu : std::min<std::size_t>(state_.mtu, shared.remote.mtu),
                           slower(state_.link_speed, shared.remote.link_speed));
    route->path.set_chosen(shared.chosen);
    route->path.set_drained(shared.drained_here);
    routes_.touch(*route);
}

void Lane::follow_way(Route& route, const SharedPath& shared) {
    const Way way = shared.chosen ? shared.neighbour.way : Way{};
    if (std::exchange(route.own_way, way) != way && shared.chosen) route.path.restart();
    if (shared.chosen || !route.addressing.to.way.relayed()) route.addressing.to = shared.neighbour;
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
    path.set_port_sends_runs(state_.sends_runs);
    if (const auto offset = path.take_clock_offset())
        cluster_clock_.hear(route.association->peer.daemon, *offset, now);
    path.advance(caught_up, cluster_clock_.read(now), now);
    if (caught_up && path.take_overdue(now) && worth_rescuing(route, now)) path.hand_back();
    for (const transport::Outcome& outcome : path.outcomes())
        route.association->set.on_outcome(*route.association, route.shared->lanes, outcome);
    path.outcomes().clear();
    // Its turn is coming, so it needs no nudge for what these outcomes set free.
    route.shared->nudged = true;
}

void Lane::plan_burst(Access& access, Instant now) {
    // Others' packets and our own each have half of the room, and what the other leaves.
    odd_burst_ = !odd_burst_;
    const std::size_t for_relay = std::min(relay_.backlog(), (tx_.room() + (odd_burst_ ? 1 : 0)) / 2);
    tx_.set_room(tx_.room() - for_relay);
    for (Route* route : routes_.touched()) {
        tx_.add_signals(*route, grant_for(*route), now);
        if (!std::exchange(route->awaits_port, true)) awaiting_port_.push(route);
    }
    // Fans come last, so the routes must not take all the room every time.
    const std::size_t kept = multicast_backlog_.wants_room ? tx_.room() / 2 : 0;
    tx_.set_room(tx_.room() - kept);
    for (std::size_t turns = awaiting_port_.size(); turns > 0 && tx_.room() > 0; --turns)
        give_turn(access, *awaiting_port_.pop(), now);
    tx_.set_room(tx_.room() + kept);

    const bool has_fans = sets_.joined() && !loopback_;
    if (has_fans) access.to(sets_[0]);
    multicast_backlog_ = has_fans && access.holds_all() ? multicast_->take_turns(port_retry_at_, now)
                                                        : LaneMulticast::Backlog{};
    if (multicast_backlog_.held_up) tempo_.on_held_back(now);
    if (has_fans && !multicast_backlog_.steady) tempo_.on_fan(now);
    relay_.plan(for_relay + tx_.room(), now);

    for (Route* route : routes_.touched()) end_turns(access, *route, now);
    routes_.clear_touched();
}

void Lane::end_turns(Access& access, Route& route, Instant now) {
    StreamSet& set = access.to(route.association->set);
    SharedPath& shared = *route.shared;
    shared.nudged = false;
    shared.blocked = route.awaits_port || !route.path.window_open(now);
    if (!std::exchange(shared.report, route.path.report()).has_standing_of(shared.report))
        set.report(route.association);
    if (route.path.is_far() && !channel_.has_far_path.load(std::memory_order_relaxed))
        channel_.has_far_path.store(true, std::memory_order_relaxed);

    if (route.awaits_port) route.next_turn_at = never;
    const Instant due = std::min(route.path.next_timer(), route.next_turn_at);
    routes_.set_timer(route, due <= now ? port_retry_at_ : due);
}

void Lane::prepare(Route& route, Instant now) {
    if (route.touched) return;
    advance(route, false, now);
    routes_.touch(route);
}

wire::GrantFrame Lane::grant_for(Route& route) {
    return {lower(inward_grants_.grant(route.inward), wire::expand(route.relays_grant)),
            sched::PortGrants::lifetime};
}

void Lane::give_turn(Access& access, Route& route, Instant now) {
    access.to(route.association->set);
    prepare(route, now);
    const Turn turn = tx_.take_turn(route, outward_shares_, grant_for(route), now);
    // From here on it must be told, since the lock may be let go before its next turn.
    route.shared->nudged = false;
    route.shared->report.usable = route.path.usable();
    route.shared->waiting = turn != Turn::held_back && turn != Turn::port_full;
    // With a full window it waits for an acknowledgement, which must wake it.
    if (!route.shared->waiting && route.path.window_open(now)) tempo_.on_held_back(now);
    route.awaits_port = turn == Turn::port_full;
    if (route.awaits_port) awaiting_port_.push(&route);

    route.next_turn_at = never;
    if (turn == Turn::left_to_others) route.next_turn_at = now + second_look;
    if (turn == Turn::capped) route.next_turn_at = route.association->next_sendable_at();
    // A full window is opened by an acknowledgement, or by the timers that stand in for one.
    if (turn == Turn::held_back && route.path.window_open(now))
        route.next_turn_at = route.path.next_burst_at();
}

void Lane::say_goodbye(Instant now) {
    multicast_backlog_ = {};
    std::vector<RouteKey> done;
    // A relayed path's goodbye needs a direct path to carry it, so those stay for one more burst.
    for (const bool relayed : {true, false}) {
        routes_.for_each([&](Route& route) {
            if (tx_.room() == 0 || is_relayed(route.shared->lanes.remote) != relayed) return;
            if (!loopback_) tx_.add_goodbye(route);
            done.push_back(route_key(route.association->peer.our_id, route.shared->lanes.remote));
        });
        if (!done.empty()) break;
    }
    relay_.plan(tx_.room(), now);
    for (const RouteKey key : done) remove_route(key);
    routes_.for_each([&](Route& route) { routes_.set_timer(route, port_retry_at_); });
    routes_.clear_touched();
}

}  // namespace braid::engine
