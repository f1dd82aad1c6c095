#include "daemon/engine/departures.hpp"

#include "daemon/engine/prefetch.hpp"

namespace braid::engine {
namespace {

using transport::Cargo;

lb::PathEstimate estimate_of(const transport::PathReport& path, Instant now) {
    return {.rate = path.rate,
            .queue_delay = std::max(path.free_at, now) - now,
            .one_way_delay = path.base_round_trip / 2,
            .packet_payload = path.packet_payload};
}

template <class Body>
void send_packet(Port& port, const Neighbour& to, const wire::Header& header, const Body& body,
                 PortCounters& counters) {
    const std::span<std::byte> datagram = port.append(to, wire::envelope_bytes + wire::size_of(body));
    wire::write(body, wire::body_of(datagram));
    wire::seal(header, datagram);
    ++counters.tx_packets;
    counters.tx_bytes += datagram.size();
}

}  // namespace

Departures::Packet& Departures::add_packet(const Route& route) {
    assert(room_ > 0);
    --room_;
    Packet& packet = packets_.emplace_back();
    packet.to = route.neighbour;
    packet.header = route.header;
    return packet;
}

void Departures::add_greeting(transport::OutgoingGreeting greeting) {
    assert(room_ > 0);
    --room_;
    greetings_.push_back(std::move(greeting));
}

void Departures::add_signals(Route& route, const wire::GrantFrame& grant, Instant now) {
    while (room_ > 0 && route.path.has_signal(now)) {
        Packet& packet = add_packet(route);
        packet.header.number = route.path.send_signal(packet.frames, grant, now);
    }
}

void Departures::add_goodbye(Route& route) {
    Packet& packet = add_packet(route);
    packet.frames.goodbye = true;
    packet.header.number = route.path.send_unreliably(wire::envelope_bytes + wire::size_of(packet.frames));
}

Departures::Turn Departures::take_turn(Route& route, StreamTable& streams, sched::PortGrants& shares,
                                       Instant now) {
    Association& association = *route.association;
    transport::Path& path = route.path;
    const std::size_t first = runs_.size();
    if (path.usable() && (association.news.any() || association.has_data(now))) {
        estimate_others(route, now);
        const bool quick = lb::among_quickest(estimate_of(path.report(), now), others_);
        if (quick) add_news(route, now);
        while ((quick && add_lost(route, now)) || add_fresh(route, streams, now)) {
        }
    }

    const Turn turn = why_stop(route, now);
    const bool backlogged = turn == Turn::held_back || turn == Turn::port_full;
    path.end_turn(backlogged, turn == Turn::held_back, now);

    for (Run& run : std::span(runs_).subspan(first)) {
        run.data.backlogged = backlogged;
        run.data.congested = path.congested();
        run.data.ends_burst = &run == &runs_.back();
        const Bytes payload = run.data.payload.size();
        shares.on_data(route.outward, payload + wire::data_overhead_bytes * path.packets_for(payload),
                       backlogged, path.congested(), now);
    }
    return turn;
}

Departures::Turn Departures::why_stop(const Route& route, Instant now) const {
    Association& association = *route.association;
    if (!route.path.usable()) return Turn::nothing_left;
    const bool has_data = association.has_data(now);
    if (has_data && route.path.packets_allowed(now) == 0) return Turn::held_back;
    if (has_data || association.news.any()) return room_ == 0 ? Turn::port_full : Turn::left_to_others;
    return association.flows_with_fresh.empty() ? Turn::nothing_left : Turn::capped;
}

void Departures::estimate_others(const Route& route, Instant now) {
    others_.clear();
    for (const transport::Link* link : route.association->peer->chosen) {
        if (link != route.link && link->report.usable && !link->blocked)
            others_.push_back(estimate_of(link->report, now));
    }
}

void Departures::add_news(Route& route, Instant now) {
    auto& news = route.association->news;
    while (room_ > 0 && route.path.window_open(now) && news.any()) {
        StreamEntry& entry = news.take();
        Packet& packet = add_packet(route);
        const std::uint64_t revision = entry.stream.announce(packet.frames.stream.emplace(
            wire::StreamFrame{.stream = entry.id, .terms = Fairness::terms_for(entry)}));
        packet.header.number = route.path.send({Cargo::Kind::stream_state, entry.id, {revision, revision}},
                                               wire::envelope_bytes + wire::size_of(packet.frames), now);
    }
}

bool Departures::add_lost(Route& route, Instant now) {
    Association& association = *route.association;
    if (!association.lost.any()) return false;
    const std::size_t allowed = std::min(room_, route.path.packets_allowed(now));
    if (allowed == 0) return false;
    StreamEntry& entry = association.lost.take();
    const Range range = entry.stream.claim_lost(allowed * route.path.packet_payload());
    association.lost.offer(entry);
    association.resent_bytes += range.size();
    add_data(route, entry, range, true, now);
    return true;
}

bool Departures::add_fresh(Route& route, StreamTable& streams, Instant now) {
    Association& association = *route.association;
    const Bytes sendable = association.sendable(now);
    if (room_ == 0 || sendable == 0) return false;
    const std::size_t packets =
        lb::packets_worth_taking(estimate_of(route.path.report(), now), others_, sendable,
                                 std::min(room_, route.path.packets_allowed(now)));
    if (packets == 0) return false;
    const auto [entry, range] =
        association.claim_fresh(packets * route.path.packet_payload(), route.path.granted(), now);
    streams.count_sent(*entry, range.size());
    add_data(route, *entry, range, false, now);
    return true;
}

void Departures::add_data(Route& route, StreamEntry& entry, Range range, bool was_lost, Instant now) {
    claims_.push_back({&entry, was_lost});
    if (range.empty()) return;
    assert(room_ >= route.path.packets_for(range.size()));
    room_ -= route.path.packets_for(range.size());
    runs_.push_back({.to = route.neighbour,
                     .header = route.header,
                     .data = {.stream = entry.id,
                              .offset = {range.begin},
                              .payload = {entry.stream.memory().send.at(range.begin), range.size()},
                              .push = range.end == entry.stream.written()},
                     .packet_payload = route.path.packet_payload()});
    runs_.back().header.number = route.path.send_data(entry.id, range, now);
}

void Departures::send_run(Port& port, Run run, PortCounters& counters) {
    wire::DataFrame frame = run.data;
    for (std::span<const std::byte> rest = run.data.payload; !rest.empty(); ++run.header.number.value) {
        frame.payload = rest.first(std::min(rest.size(), run.packet_payload));
        rest = rest.subspan(frame.payload.size());
        frame.push = run.data.push && rest.empty();
        frame.ends_burst = run.data.ends_burst && rest.empty();
        prefetch(rest.first(std::min(rest.size(), run.packet_payload)));

        const std::span<std::byte> datagram =
            port.append(run.to, wire::data_overhead_bytes + frame.payload.size());
        wire::write_data_packet(run.header, frame, datagram);
        frame.offset.value += frame.payload.size();
        ++counters.tx_packets;
        counters.tx_bytes += datagram.size();
    }
}

bool Departures::send(Port* port, PortCounters& counters) {
    if (greetings_.empty() && packets_.empty() && runs_.empty()) return false;
    if (port) {
        for (const auto& [to, header, greeting] : greetings_)
            send_packet(*port, to, header, greeting, counters);
        for (const auto& [to, header, frames] : packets_) send_packet(*port, to, header, frames, counters);
        for (const Run& run : runs_) send_run(*port, run, counters);
        port->flush();
    }
    greetings_.clear();
    packets_.clear();
    runs_.clear();
    return true;
}

void Departures::commit(StreamTable& streams) {
    for (const auto [entry, was_lost] : claims_) {
        entry->stream.commit_departure(was_lost);
        streams.touch(*entry);
    }
    claims_.clear();
}

}  // namespace braid::engine
