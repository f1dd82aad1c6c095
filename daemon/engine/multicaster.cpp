#include "daemon/engine/multicaster.hpp"

namespace braid::engine {
namespace {

/// Where the audience leaves less than this of a packet, multicast is not worth it.
constexpr std::size_t least_multicast_payload = 256;
/// What opens a window or revives a path also brings the lane here, so this is only a last resort.
constexpr Duration blocked_fan_interval = 10ms;
constexpr double missed_fan_bytes_kept = 256 * kibibyte;

}  // namespace

void Multicaster::take_turns(StreamTable& streams, Instant port_retry_at, Instant now) {
    next_timer_ = never;
    wants_room_ = backlogged_ = false;
    fans_.clear();
    for (Fan& fan : streams.fans()) {
        const Fan::Rail& rail = fan.rail(lane_.index);
        if (now >= rail.probe_at) probe(fan, now);
        if (rail.probe_at > now) next_timer_ = std::min(next_timer_, rail.probe_at);
        if (fan.uses(lane_.index) && !rail.waiting) fans_.push_back(&fan);
    }
    std::ranges::sort(fans_, {}, [&](Fan* fan) {
        return std::pair(fan->rail(lane_.index).virtual_time, fan->identity().id);
    });
    for (Fan* fan : fans_) carry(*fan, streams, now);
    if (wants_room_) next_timer_ = std::min(next_timer_, port_retry_at);
}

bool Multicaster::find_listeners(const Fan& fan) {
    listeners_.clear();
    for (const std::size_t seat : seats_) {
        const Fan::Branch& branch = fan.branches()[seat];
        if (!branch.entry) continue;
        Route* route = lane_.routes.find(
            route_key(branch.entry->association->peer->our_association, branch.remote_lanes[lane_.index]));
        if (route && route->path.usable()) listeners_.push_back({seat, branch.entry, route});
    }
    return listeners_.size() == seats_.size();
}

std::size_t Multicaster::packet_payload(const Fan& fan) const {
    std::size_t payload = std::numeric_limits<std::size_t>::max();
    for (const Listener& listener : listeners_)
        payload = std::min(payload, listener.route->path.packet_payload());
    return payload - std::min(payload, wire::audience_bytes(fan.branches().size()));
}

/// As large as data would be, since a switch may treat multicast differently in that too.
void Multicaster::probe(Fan& fan, Instant now) {
    if (lane_.departures.room() == 0) {
        wants_room_ = true;
        return;
    }
    seats_.clear();
    for (std::size_t seat = 0; seat < fan.branches().size(); ++seat) {
        if ((fan.rail(lane_.index).unheard_seats >> seat & 1) != 0) seats_.push_back(seat);
    }
    find_listeners(fan);
    const std::size_t audience = wire::audience_bytes(fan.branches().size());
    std::erase_if(listeners_, [&](const Listener& listener) {
        return listener.route->path.packet_payload() < audience + least_multicast_payload;
    });
    fan.on_probe_sent(lane_.index, now);
    if (listeners_.empty()) return;

    for (const Listener& listener : listeners_) lane_.prepare(*listener.route, now);
    const std::size_t payload = packet_payload(fan);
    const Bytes size = listeners_.front().route->path.data_overhead_bytes() + audience + payload;
    add_packet(fan, {}, size, now).ping = {.padding =
                                               payload + wire::data_heading_bytes - wire::frame_header_bytes};
}

Multicaster::Leeway Multicaster::leeway(Bytes wanted, std::size_t payload, Instant now) const {
    Leeway leeway{.bytes = std::min<Bytes>(wanted, lane_.departures.room() * payload)};
    for (const auto& [seat, entry, route] : listeners_) {
        Association& association = *entry->association;
        const transport::Path& path = route->path;
        // Without its head start, the fan comes after whatever else the path has to send.
        const bool ahead = association.is_turn_of(*entry->flow, now) && !association.lost.any();
        const std::size_t packets = path.packets_allowed(now, ahead);
        leeway.bytes = entry->flow->bucket.allowed(std::min<Bytes>(leeway.bytes, packets * payload), now);
        leeway.held_back |= packets == 0;
        leeway.retry_at = std::max({leeway.retry_at, entry->flow->bucket.ready_at(),
                                    path.next_burst_at() - (ahead ? path.head_start() : 0us)});
    }
    return leeway;
}

void Multicaster::carry(Fan& fan, StreamTable& streams, Instant now) {
    const std::size_t first_packet = lane_.departures.multicasts().size();
    Leeway left;
    Bytes sent = 0;
    for (;; sent += left.bytes) {
        seats_.clear();
        const Range range = fan.next_range(seats_);
        left = {};
        fan.rail(lane_.index).waiting = range.empty();
        if (range.empty() || !find_listeners(fan)) break;
        if (packet_payload(fan) < least_multicast_payload) {
            for (const Listener& listener : listeners_)
                fan.on_hearing(*listener.entry, listener.route->link->lanes, false);
            break;
        }
        left = leeway(range.size(), packet_payload(fan), now);
        if (left.bytes == 0) break;
        send(fan, streams, {range.begin, range.begin + left.bytes}, now);
    }

    const bool waiting = fan.rail(lane_.index).waiting;
    const bool port_full = !waiting && !left.held_back && lane_.departures.room() == 0;
    const bool backlogged = left.held_back || port_full;
    wants_room_ |= port_full;
    backlogged_ |= backlogged;
    if (!waiting)
        next_timer_ = std::min(next_timer_, left.retry_at > now ? left.retry_at : now + blocked_fan_interval);
    if (waiting && sent == 0) return;

    const auto packets = lane_.departures.multicasts().subspan(first_packet);
    for (Departures::Packet& packet : packets) {
        if (!packet.frames.data) continue;
        packet.frames.data->backlogged = backlogged;
        packet.frames.data->ends_burst = &packet == &packets.back();
    }
    for (const Listener& listener : listeners_) {
        transport::Path& path = listener.route->path;
        path.end_multicast_turn(backlogged, left.held_back, now);
        if (sent == 0) continue;
        // The fan is one sender among those that share our port, so only one of its paths may claim a share.
        lane_.shares.on_data(listener.route->outward, sent, backlogged && &listener == &listeners_.front(),
                             path.congested(), now);
    }
}

void Multicaster::send(Fan& fan, StreamTable& streams, Range range, Instant now) {
    const std::size_t payload = packet_payload(fan);
    for (const auto& [seat, entry, route] : listeners_) {
        lane_.prepare(*route, now);
        [[maybe_unused]] const Range claimed =
            entry->association->claim_from(*entry, range.size(), route->path.granted(), now);
        assert(claimed == range);
        lane_.departures.add_claim(*entry);
        streams.count_multicast(*entry, range.size(), entry == listeners_.front().entry);
    }

    const auto& [seat, entry, route] = listeners_.front();
    const Bytes overhead = route->path.data_overhead_bytes() + wire::audience_bytes(fan.branches().size());
    for (std::uint64_t begin = range.begin; begin < range.end; begin += payload) {
        const Range piece{begin, std::min(range.end, begin + payload)};
        add_packet(fan, piece, overhead + piece.size(), now).data = {
            .offset = {begin},
            .payload = {entry->stream.memory().send.at(begin), piece.size()},
            .push = piece.end == entry->stream.written()};
    }

    const double weight = entry->flow->sending.weight;
    double& own_time = fan.rail(lane_.index).virtual_time;
    const double start = std::max(own_time, virtual_time_ - missed_fan_bytes_kept / weight);
    own_time = start + static_cast<double>(range.size()) / weight;
    virtual_time_ = std::max(virtual_time_, start);
}

wire::Frames& Multicaster::add_packet(Fan& fan, Range range, Bytes size, Instant now) {
    encoded_seats_.assign(fan.branches().size(), 0);
    for (const auto& [seat, entry, route] : listeners_) {
        encoded_seats_[seat] = wire::Seat{.lane = route->link->lanes.remote,
                                          .congested = route->path.congested(),
                                          .number = route->path.send_multicast(entry->id, range, size, now)}
                                   .encoded();
    }
    const auto& [id, key] = fan.identity();
    Fan::Rail& rail = fan.rail(lane_.index);
    if (key && !rail.cipher)
        rail.cipher = std::make_shared<wire::PathCipher>(*key, lane_.index, wire::every_lane);
    const wire::Header header{.kind = key ? wire::PacketKind::sealed_multicast : wire::PacketKind::multicast,
                              .source_lane = lane_.index,
                              .destination_lane = wire::every_lane,
                              .association = wire::channel_of(id),
                              .number = std::exchange(rail.next_number, rail.next_number + 1)};
    return lane_.departures.add_multicast(
        {group_at(wire::group_of(id, lane_.index), lane_.port.queue), header, rail.cipher}, id,
        encoded_seats_);
}

}  // namespace braid::engine
