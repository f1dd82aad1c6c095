#include "daemon/worker/lane_receiver.hpp"

namespace braid::engine {

bool LaneReceiver::fetch_admitted() {
    while (!lane_.channel.admitted_packets.empty()) {
        if (admitted_.empty()) admitted_bytes_.clear();
        if (const auto datagram = lane_.channel.admitted_packets.pop(admitted_bytes_.emplace_back()))
            admitted_.push_back(*datagram);
    }
    return !admitted_.empty();
}

void LaneReceiver::receive(std::span<const Datagram> burst, Instant catching_up_since, Instant now) {
    catching_up_since_ = catching_up_since;
    Bytes bytes = 0;
    for (const Datagram& datagram : burst) bytes += datagram.payload.size();
    lane_.counters.rx_packets += burst.size();
    lane_.counters.rx_bytes += bytes;
    for (const Datagram& datagram : admitted_) bytes += datagram.payload.size();
    if (lane_.keyed && decrypted_.size() < bytes) decrypted_.resize(bytes);
    room_ = decrypted_;

    const auto count = [&](Fate fate) {
        if (fate == Fate::corrupt) ++lane_.counters.rx_corrupt;
        if (fate == Fate::ignored) ++lane_.counters.rx_ignored;
    };
    for (const Datagram& datagram : admitted_) count(take_in(datagram, true, now));
    for (const Datagram& datagram : burst) count(take_in(datagram, false, now));
    end_train(now);
    admitted_.clear();
}

Fate LaneReceiver::take_in(const Datagram& datagram, bool admitted, Instant now) {
    const std::span<const std::byte> bytes = datagram.payload;
    if (bytes.size() < wire::envelope_bytes) return Fate::corrupt;
    const wire::Header header = wire::read_header(bytes);
    if (header.kind == wire::PacketKind::relayed) return take_in_relayed(datagram, now);
    const bool sealed =
        lane_.keyed && bytes.size() >= wire::sealed_envelope_bytes && wire::has_tag(header.kind);
    const std::span<std::byte> room = room_.first(sealed ? bytes.size() - wire::sealed_envelope_bytes : 0);
    room_ = room_.subspan(room.size());

    if (!sealed && !wire::has_good_checksum(bytes)) return Fate::corrupt;
    if (wire::is_for_manager(header.kind)) return pass_on(datagram, PacketQueue::capacity);
    if (sealed != lane_.keyed) return Fate::ignored;
    const wire::Packet packet{header, sealed ? room : wire::body_of(bytes)};
    if (header.kind == (sealed ? wire::PacketKind::sealed_multicast : wire::PacketKind::multicast))
        return lane_.multicast.receive(packet, datagram, room, now);
    if (!sealed && header.kind != wire::PacketKind::frames) return Fate::ignored;

    Route* route = lane_.routes.find(route_key(header.association, header.source_lane));
    // A peer that has not noticed our restart may send a window of these, and must not crowd out greetings.
    if (!route) return admitted ? Fate::ignored : pass_on(datagram, PacketQueue::capacity / 2);
    const auto opens = [&](const RouteCipher& own) { return own.cipher->open(header.number, bytes, room); };
    if (sealed && std::ranges::none_of(route->ciphers, opens)) return Fate::corrupt;
    if (is_relayed(header.source_lane) != datagram.source.way.relayed()) return Fate::ignored;
    return extend_train(packet, datagram, now) ? Fate::taken : take_in_frames(*route, packet, datagram, now);
}

/// Only a neighbour's path carries these, so nothing is relayed for a host outside the cluster.
Fate LaneReceiver::take_in_relayed(const Datagram& datagram, Instant now) {
    const std::optional<wire::RelayHeader> header = wire::parse_relay_header(datagram.payload);
    if (!header) return Fate::corrupt;
    Route* carrier = lane_.routes.find_hop(route_key(header->association, header->source_lane));
    if (!carrier || carrier->number == LinkNumber{}) return Fate::ignored;
    const Hop::Verdict verdict = carrier->hop.check(*header, datagram.payload);
    if (verdict != Hop::Verdict::genuine)
        return verdict == Hop::Verdict::corrupt ? Fate::corrupt : Fate::ignored;
    const Instant arrived_at = arrival_of(datagram, now);
    if (!header->arrived())
        return lane_.relay.pass_on(*header, carrier->number, datagram, arrived_at, now) ? Fate::taken
                                                                                        : Fate::ignored;

    const Datagram inner{
        .payload = datagram.payload.subspan(wire::relay_header_bytes),
        .source = {.way = header->way_back(carrier->number)},
        .congestion_marked = datagram.congestion_marked || header->has(wire::relay_flag::congestion_marked),
        .waited = (now - catching_up_since_) + (now - arrived_at) + header->lateness_us * 1us};
    const wire::Header own = wire::read_header(inner.payload);
    if (!wire::may_be_relayed(own.kind)) return Fate::ignored;
    const Fate fate = take_in(inner, false, now);
    // What is left to the manager has yet to prove genuine.
    if (fate != Fate::taken || wire::is_for_manager(own.kind) || !header->has(wire::relay_flag::data))
        return fate;
    if (Route* route = lane_.routes.find(route_key(own.association, own.source_lane)))
        route->relays_grant = header->grant;
    return fate;
}

bool LaneReceiver::extend_train(const wire::Packet& packet, const Datagram& datagram, Instant now) {
    // The end of a burst decides when the train is acknowledged, so nothing may follow it.
    if (!train_.route || packet.header != train_.next || datagram.congestion_marked ||
        train_.last.ends_burst || packet.header.number.value >= wire::max_ordinal ||
        !wire::parse_lone_data(packet.body, train_.last))
        return false;
    batch_.add(*train_.route->association, train_.last, false);
    ++train_.next.number.value;
    ++train_.packets;
    train_.arrival.size += datagram.payload.size();
    train_.arrival.at = arrival_of(datagram, now);
    return true;
}

void LaneReceiver::end_train(Instant now) {
    Route* route = std::exchange(train_.route, nullptr);
    if (!route || train_.packets == 0) return;
    route->path.receive_more(train_.packets, train_.last, train_.arrival, now);
    note_data(*route, train_.last, train_.arrival.size, now);
}

void LaneReceiver::note_data(Route& route, const wire::DataFrame& data, Bytes size, Instant now) {
    lane_.tempo.on_received(data, now);
    lane_.grants.on_data(route.inward, size, data.backlogged, data.congested, now);
}

Fate LaneReceiver::pass_on(const Datagram& datagram, std::size_t queue_limit) {
    manager_wanted_ = true;
    return lane_.channel.unknown_packets.push(datagram, queue_limit) ? Fate::taken : Fate::ignored;
}

Fate LaneReceiver::take_in_frames(Route& route, const wire::Packet& packet, const Datagram& datagram,
                                  Instant now) {
    const PacketNumber number = packet.header.number;
    if (!wire::parse_packet(packet, lane_.index, frames_) || frames_.audience ||
        !deliver(route, number, frames_, datagram, now))
        return Fate::ignored;
    if (number == route.path.newest_received()) {
        if (!route.own_way.relayed()) route.addressing.to = datagram.source;
        if (frames_.data) train_ = {.route = &route, .next = packet.header};
        train_.next.number = number + 1;
    }
    if (frames_.stream) control_frames_.push_back({&route, frames_.stream});
    if (frames_.goodbye) control_frames_.push_back({&route});
    return Fate::taken;
}

bool LaneReceiver::deliver(Route& route, PacketNumber number, const wire::Frames& frames,
                           const Datagram& datagram, Instant now) {
    end_train(now);
    const Bytes size = datagram.payload.size();
    const bool after_gap = number > route.path.newest_received() + 1;
    if (!route.path.receive(number, frames, {size, arrival_of(datagram, now), datagram.congestion_marked},
                            now))
        return false;
    if (after_gap) lane_.grants.on_gap();
    if (after_gap || (frames.audience && !(frames.data && frames.data->steady)))
        lane_.tempo.on_gap_or_multicast(now);

    lane_.routes.touch(route);
    if (const auto& data = frames.data) {
        batch_.add(*route.association, *data, frames.audience.has_value());
        note_data(route, *data, size, now);
    }
    return true;
}

void LaneReceiver::claim(StreamSets::Access& access) {
    batch_.claim(access);
    for (const auto& [route, stream] : control_frames_) {
        StreamSet& set = access.to(route->association->set);
        if (stream) {
            set.on_frame(route->association, *stream);
        } else {
            route->association->said_goodbye = true;
            set.report(route->association);
        }
    }
    control_frames_.clear();
}

}  // namespace braid::engine
