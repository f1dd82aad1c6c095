#include "daemon/worker/lane_relay.hpp"

namespace braid::engine {

bool LaneRelay::pass_on(wire::RelayHeader header, LinkNumber came_by, const Datagram& datagram,
                        Duration lateness, Instant now) {
    const LinkNumber onwards = header.pass(came_by);
    if (lane_of(onwards) + 1U >= lane_.channels.size()) return false;
    if (datagram.congestion_marked) header.flags |= wire::relay_flag::congestion_marked;
    header.lateness_us =
        static_cast<std::uint16_t>(std::min<std::int64_t>(header.lateness_us + lateness / 1us, 0xffff));
    if (header.has(wire::relay_flag::data)) {
        lane_.tempo.on_received({.backlogged = header.has(wire::relay_flag::backlogged),
                                 .steady = header.has(wire::relay_flag::steady),
                                 .message = header.has(wire::relay_flag::message)},
                                now);
    }
    passing_.push_back({header, onwards, datagram.payload.subspan(wire::relay_header_bytes)});
    inward_.account(passing_.back(), now);
    return true;
}

void LaneRelay::hand_over() {
    if (passing_.empty()) return;
    LaneMask lanes = 0;
    for (auto first = passing_.begin(); first != passing_.end();) {
        const LaneIndex lane = lane_of(first->link);
        const auto end = std::find_if(first, passing_.end(), [&](const TransitQueue::Packet& other) {
            return lane_of(other.link) != lane;
        });
        lane_.counters.rx_ignored += lane_.channels[lane].transit.push({first, end});
        lanes |= LaneMask{1} << lane;
        first = end;
    }
    passing_.clear();
    lane_.workers.wake_for(lanes);
}

void LaneRelay::read_mail() {
    if (has_mail()) queue().take(leaving_);
}

void LaneRelay::plan(std::size_t room, Instant now) {
    planned_ = std::min(room, backlog());
    planned_at_ = now;
}

void LaneRelay::send(Port* port) {
    for (; planned_ > 0; --planned_) {
        TransitQueue::Packet packet = leaving_.pop();
        const std::size_t size = packet.bytes.size();
        Route* carrier = port ? lane_.routes.find(packet.link) : nullptr;
        if (!carrier || ip_udp_header_bytes + wire::relay_header_bytes + size > lane_.port.mtu) continue;
        outward_.account(packet, planned_at_);
        // Probes travel alone, or the fate of one would be that of its run.
        port->allow_runs(packet.header.has(wire::relay_flag::data) && carrier->path.carries_runs());
        std::memcpy(append(*port, *carrier, packet.header, size).data(), packet.bytes.data(), size);
        lane_.counters.relayed_bytes += wire::relay_header_bytes + size;
    }
}

std::span<std::byte> LaneRelay::append(Port& port, const Way& way, std::size_t size, std::uint8_t flags) {
    if (Route* carrier = lane_.routes.find(way.links[0]))
        return append(port, *carrier, wire::RelayHeader::along(way, flags), size);
    nowhere_.resize(size);
    return nowhere_;
}

std::span<std::byte> LaneRelay::append(Port& port, Route& carrier, wire::RelayHeader header,
                                       std::size_t size) {
    header.source_lane = lane_.index;
    header.association = carrier.addressing.header.association;
    header.number = 0;
    const std::span<std::byte> datagram = port.append(carrier.addressing.to, wire::relay_header_bytes + size);
    carrier.hop.write(header, datagram);
    ++lane_.counters.tx_packets;
    lane_.counters.tx_bytes += datagram.size();
    return datagram.subspan(wire::relay_header_bytes);
}

void LaneRelay::forget_idle_paths(Instant now) {
    inward_.forget_idle(now);
    outward_.forget_idle(now);
}

}  // namespace braid::engine
