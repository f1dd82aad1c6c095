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

void LaneReceiver::receive(std::span<const Datagram> burst, Instant now) {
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
    admitted_.clear();
}

Fate LaneReceiver::take_in(const Datagram& datagram, bool admitted, Instant now) {
    const std::span<const std::byte> bytes = datagram.payload;
    if (bytes.size() < wire::envelope_bytes) return Fate::corrupt;
    const wire::Header header = wire::read_header(bytes);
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
    return take_in_frames(*route, packet, datagram, now);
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
    if (number == route.path.newest_received()) route.addressing.to = datagram.source;
    if (frames_.stream) control_frames_.push_back({&route, frames_.stream});
    if (frames_.goodbye) control_frames_.push_back({&route});
    return Fate::taken;
}

bool LaneReceiver::deliver(Route& route, PacketNumber number, const wire::Frames& frames,
                           const Datagram& datagram, Instant now) {
    const Bytes size = datagram.payload.size();
    const bool after_gap = number > route.path.newest_received() + 1;
    if (!route.path.receive(number, frames, size, datagram.congestion_marked, now)) return false;
    if (after_gap) lane_.grants.on_gap();

    lane_.routes.touch(route);
    if (const auto& data = frames.data) {
        batch_.add(*route.association, *data, frames.audience.has_value());
        bulk_until_ = data->backlogged ? now + bulk_memory : now;
        lane_.grants.on_data(route.inward, size, data->backlogged, data->congested, now);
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
