#include "daemon/worker/tx_batch.hpp"

#include "daemon/worker/prefetch.hpp"
#include "ipc/messages.hpp"

namespace braid::engine {
namespace {

using transport::SentFrame;

/// Twice what a worker lets gather, so that the end of a transfer never waits for a long nap.
constexpr Bytes steady_backlog = mebibyte;
constexpr Bytes largest_message = 32 * kibibyte;
constexpr Duration pause_between_messages = 500us;

/// For a stream's next fresh bytes. Many small writes in a row, with no word from the peer, are a transfer.
bool is_message(StreamEntry& entry, Range range, Instant now) {
    auto& monologue = entry.monologue;
    const bool answered =
        std::exchange(monologue.arrivals_before, entry.association->arrivals) != entry.association->arrivals;
    const bool paused = now - std::exchange(monologue.sent_at, now) >= pause_between_messages;
    // Not within a backlog, whose tail would pass for a message.
    if ((answered || paused) && monologue.complete) monologue.begin = range.begin;
    monologue.complete = range.end == entry.stream.written();
    return entry.stream.written() - monologue.begin <= largest_message;
}

lb::PathEstimate estimate_of(const transport::PathReport& path, Instant now) {
    return {.rate = path.rate,
            .queue_delay = std::max(path.free_at, now) - now,
            .one_way_delay = path.base_round_trip / 2,
            .packet_payload = path.packet_payload};
}

std::size_t envelope_bytes(const Addressing& addressing) {
    return addressing.cipher ? wire::sealed_envelope_bytes : wire::envelope_bytes;
}

}  // namespace

TxBatch::Packet& TxBatch::add_packet(const Route& route) {
    assert(room_ > 0);
    --room_;
    Packet& packet = packets_.emplace_back();
    packet.addressing = route.addressing;
    return packet;
}

void TxBatch::add_greeting(wire::OutgoingGreeting greeting) {
    assert(room_ > 0);
    --room_;
    greetings_.push_back(std::move(greeting));
}

void TxBatch::add_signals(Route& route, const wire::GrantFrame& grant, Instant now) {
    constexpr std::size_t probe_packets = transport::OffloadCheck::probe_packets;
    if (room_ > probe_packets && route.path.wants_offload_probe(now)) {
        wire::Frames frames;
        const PacketNumber first = route.path.send_offload_probe(frames, now);
        for (std::size_t index = 0; index < probe_packets; ++index) {
            Packet& packet = add_packet(route);
            packet.frames = frames;
            packet.addressing.header.number = first + index;
            packet.joins = index > 0;
        }
    }
    while (room_ > 0 && route.path.has_signal(now)) {
        Packet& packet = add_packet(route);
        packet.addressing.header.number = route.path.send_signal(packet.frames, grant, now);
    }
}

void TxBatch::add_goodbye(Route& route) {
    Packet& packet = add_packet(route);
    packet.frames.goodbye = true;
    packet.addressing.header.number = route.path.send_unreliably(route.path.size_with(packet.frames));
}

wire::Frames& TxBatch::add_multicast(Addressing addressing, FanId fan,
                                     std::span<const wire::Seat::Encoded> seats, std::size_t most_joined) {
    assert(room_ > 0 && multicasts_.size() < max_joined_burst && seats.size() <= ipc::max_fan_branches);
    --room_;
    // Earlier packets point into it, so it must never move.
    seats_.reserve(max_joined_burst * ipc::max_fan_branches);
    seats_.insert(seats_.end(), seats.begin(), seats.end());
    Packet& packet = multicasts_.emplace_back();
    packet.addressing = std::move(addressing);
    if (multicasts_.size() == 1 || multicasts_joined_ >= most_joined) multicasts_joined_ = 0;
    packet.joins = multicasts_joined_++ > 0 && multicasts_join_;
    packet.frames.audience = {fan, std::as_bytes(std::span(seats_).last(seats.size()))};
    return packet.frames;
}

TxBatch::Turn TxBatch::take_turn(Route& route, sched::PortGrants& shares, const wire::GrantFrame& grant,
                                 Instant now) {
    Association& association = *route.association;
    transport::Path& path = route.path;
    const std::size_t first = runs_.size();
    if (path.usable() && (association.news.any() || association.has_data(now))) {
        estimate_others(route, now);
        const lb::PathEstimate estimate = estimate_of(path.report(), now);
        if (lb::much_slower(estimate, others_)) path.on_passed_over(now);
        const bool quick = lb::among_quickest(estimate, others_);
        if (quick) add_news(route, now);
        while ((quick && add_lost(route, now)) || add_fresh(route, now)) {
        }
    }
    while (route.shared->filler.wanted(now) && add_filler(route, now)) {
    }

    const Turn turn = why_stop(route, now);
    const bool backlogged = turn == Turn::held_back || turn == Turn::port_full;
    path.end_turn(backlogged, turn == Turn::held_back, now);
    if (turn == Turn::nothing_left && path.usable()) path.probe_expired_rate();

    for (Run& run : std::span(runs_).subspan(first)) {
        run.data.backlogged = backlogged;
        run.data.congested = path.congested();
        run.data.ends_burst = &run == &runs_.back();
        tempo_.on_sent(run.data, now);
        const Bytes payload = run.data.payload.size();
        shares.on_data(route.outward, payload + path.data_overhead_bytes() * path.packets_for(payload),
                       backlogged, path.congested(), now);
    }
    if (runs_.size() > first && runs_.back().data.message) add_rider(route, runs_.back(), grant, now);
    return turn;
}

/// An answer takes the question's acknowledgement along, which halves the packets of a round trip.
void TxBatch::add_rider(Route& route, Run& run, const wire::GrantFrame& grant, Instant now) {
    const std::size_t room = run.packet_payload - 1 - (run.data.payload.size() - 1) % run.packet_payload;
    if (!route.path.add_waiting_ack(riders_.emplace_back().frames, grant, room, now))
        return riders_.pop_back();
    run.rider = riders_.size() - 1;
}

TxBatch::Turn TxBatch::why_stop(const Route& route, Instant now) const {
    Association& association = *route.association;
    if (!route.path.usable()) return Turn::nothing_left;
    const bool has_data = association.has_data(now) || route.shared->filler.wanted(now);
    if (has_data && route.path.packets_allowed(now) == 0) return Turn::held_back;
    if (has_data || association.news.any()) return room_ == 0 ? Turn::port_full : Turn::left_to_others;
    return association.flows_with_fresh.empty() ? Turn::nothing_left : Turn::capped;
}

void TxBatch::estimate_others(const Route& route, Instant now) {
    others_.clear();
    for (const SharedPath* other : route.association->chosen) {
        if (other != route.shared && other->report.usable && !other->blocked)
            others_.push_back(estimate_of(other->report, now));
    }
}

void TxBatch::add_news(Route& route, Instant now) {
    auto& news = route.association->news;
    while (room_ > 0 && route.path.window_open(now) && news.any()) {
        StreamEntry& entry = news.take();
        Packet& packet = add_packet(route);
        packet.joins = route.path.carries_runs();
        const std::uint64_t revision = entry.stream.announce(packet.frames.stream.emplace(
            wire::StreamFrame{.stream = entry.id,
                              .terms = FlowTable::terms_for(entry),
                              .coflow = entry.our_coflow,
                              .fan = entry.fan ? entry.fan_notice : std::nullopt}));
        packet.addressing.header.number = route.path.send(
            {.kind = SentFrame::Kind::stream_state, .stream = entry.id, .range = {revision, revision}},
            route.path.size_with(packet.frames), now);
    }
}

bool TxBatch::add_lost(Route& route, Instant now) {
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

bool TxBatch::add_fresh(Route& route, Instant now) {
    Association& association = *route.association;
    const Bytes sendable = association.sendable(now);
    if (room_ == 0 || sendable == 0) return false;
    const std::size_t packets =
        lb::packets_worth_taking(estimate_of(route.path.report(), now), others_, sendable,
                                 std::min(room_, route.path.packets_allowed(now)));
    if (packets == 0) return false;
    const auto [entry, range] =
        association.claim_fresh(packets * route.path.packet_payload(), route.path.granted(), now);
    association.set.count_sent(*entry, range.size());
    add_data(route, *entry, range, false, now);
    return true;
}

bool TxBatch::may_be_steady(const Route& route) const {
    return !costly_packets_ && !route.path.runs_vanish() && route.path.bears_long_bursts();
}

bool TxBatch::is_steady(const Route& route, const Stream& stream) const {
    return may_be_steady(route) && stream.written() - stream.taken() >= steady_backlog;
}

bool TxBatch::add_filler(Route& route, Instant now) {
    // Never written, so it takes no memory.
    static std::array<std::byte, 256 * kibibyte> zeros;
    // Beyond any that a daemon can open, so its receiver drops the bytes.
    constexpr StreamId no_stream{wire::max_ordinal - 1};

    Filler& filler = route.shared->filler;
    transport::Path& path = route.path;
    const Bytes payload = std::min(path.packet_payload(), filler.largest_payload);
    // A path numbers only full packets in runs.
    const std::size_t most = payload < path.packet_payload() ? 1 : zeros.size() / payload;
    const std::size_t packets = std::min({most, room_, path.packets_allowed(now), filler.packets});
    if (packets == 0 || !path.usable()) return false;
    filler.packets -= packets;
    room_ -= packets;
    runs_.push_back({.addressing = route.addressing,
                     .data = {.stream = no_stream,
                              .payload = std::span(zeros).first(packets * payload),
                              .steady = may_be_steady(route) && filler.packets > max_joined_burst},
                     .packet_payload = payload,
                     .joins = path.carries_runs()});
    runs_.back().addressing.header.number = path.send_data(no_stream, {0, packets * payload}, now);
    return true;
}

void TxBatch::add_data(Route& route, StreamEntry& entry, Range range, bool was_lost, Instant now) {
    claims_.push_back({&entry, was_lost});
    if (range.empty()) return;
    assert(room_ >= route.path.packets_for(range.size()));
    room_ -= route.path.packets_for(range.size());
    runs_.push_back({.addressing = route.addressing,
                     .data = {.stream = entry.id,
                              .offset = {range.begin},
                              .payload = {entry.stream.memory().send.at(range.begin), range.size()},
                              .push = range.end == entry.stream.written(),
                              .steady = is_steady(route, entry.stream),
                              .message = !was_lost && is_message(entry, range, now)},
                     .packet_payload = route.path.packet_payload(),
                     .joins = route.path.carries_runs()});
    runs_.back().addressing.header.number = route.path.send_data(entry.id, range, now);
}

std::span<std::byte> TxBatch::append(Port& port, const Neighbour& to, std::size_t size,
                                     const wire::DataFrame* data, PortCounters& counters) {
    if (to.way.relayed()) return relay_.append(port, to.way, size, data ? wire::relay_flags_of(*data) : 0);
    ++counters.tx_packets;
    counters.tx_bytes += size;
    return port.append(to, size);
}

void TxBatch::send_greeting(Port& port, const wire::OutgoingGreeting& greeting, PortCounters& counters) {
    port.allow_runs(false);
    const auto datagram =
        append(port, greeting.to, wire::envelope_bytes + greeting.body.size(), nullptr, counters);
    std::ranges::copy(greeting.body, wire::body_of(datagram).begin());
    wire::seal(greeting.header, datagram);
}

void TxBatch::send_packet(Port& port, const Packet& packet, PortCounters& counters) {
    const auto& [to, header, cipher] = packet.addressing;
    port.allow_runs(packet.joins);
    const auto datagram = append(port, to, envelope_bytes(packet.addressing) + wire::size_of(packet.frames),
                                 packet.frames.data ? &*packet.frames.data : nullptr, counters);
    if (cipher) {
        cipher->seal(header, packet.frames, datagram);
    } else {
        wire::write(packet.frames, wire::body_of(datagram));
        wire::seal(header, datagram);
    }
}

void TxBatch::send_run(Port& port, const Run& run, PortCounters& counters) {
    const std::size_t overhead = envelope_bytes(run.addressing) + wire::data_heading_bytes;
    wire::Header header = run.addressing.header;
    wire::DataFrame frame = run.data;
    port.allow_runs(run.joins);
    for (std::span<const std::byte> rest = run.data.payload; !rest.empty(); ++header.number.value) {
        frame.payload = rest.first(std::min(rest.size(), run.packet_payload));
        rest = rest.subspan(frame.payload.size());
        frame.push = run.data.push && rest.empty();
        frame.ends_burst = run.data.ends_burst && rest.empty();
        if (rest.empty() && run.rider) {
            Packet& packet = riders_[*run.rider];
            packet.addressing = {run.addressing.to, header, run.addressing.cipher};
            packet.frames.data = frame;
            packet.joins = run.joins;
            return send_packet(port, packet, counters);
        }
        prefetch(rest.first(std::min(rest.size(), run.packet_payload)));

        const auto datagram =
            append(port, run.addressing.to, overhead + frame.payload.size(), &frame, counters);
        if (run.addressing.cipher) {
            run.addressing.cipher->seal(header, frame, datagram);
        } else {
            wire::write_data_packet(header, frame, datagram);
        }
        frame.offset.value += frame.payload.size();
    }
}

bool TxBatch::send(Port* port, PortCounters& counters) {
    if (greetings_.empty() && packets_.empty() && runs_.empty() && multicasts_.empty() &&
        !relay_.has_planned())
        return false;
    if (port) {
        for (const auto& greeting : greetings_) send_greeting(*port, greeting, counters);
        for (const Packet& packet : packets_) send_packet(*port, packet, counters);
        for (const Run& run : runs_) send_run(*port, run, counters);
        for (const Packet& packet : multicasts_) send_packet(*port, packet, counters);
    }
    relay_.send_planned(port);
    if (port) port->flush();
    greetings_.clear();
    packets_.clear();
    runs_.clear();
    riders_.clear();
    multicasts_.clear();
    seats_.clear();
    return true;
}

void TxBatch::commit(StreamSets::Access& access) {
    for (const auto [entry, was_lost] : claims_) {
        access.to(*entry->set);
        entry->stream.commit_departure(was_lost);
        StreamSet::touch(*entry);
    }
    claims_.clear();
}

}  // namespace braid::engine
