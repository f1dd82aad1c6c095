#include "daemon/transport/stream.hpp"

#include <cassert>
#include <utility>

namespace braid::transport {
namespace {

using ipc::StreamError;

/// A wake costs as much as dozens of packets, so a sleeping client is woken for this many bytes, or this much
/// room.
Bytes worth_a_wake(const RingMemory& ring) {
    return std::min(mebibyte, ring.size / 4);
}

/// A peer may say why it refuses, but not make us report a fault of our own.
StreamError error_from_peer(std::uint16_t reason) {
    const auto error = static_cast<StreamError>(reason);
    const bool refusal = error == StreamError::no_listener || error == StreamError::backlog_full ||
                         error == StreamError::peer_out_of_resources;
    return refusal ? error : StreamError::reset;
}

}  // namespace

void Stream::attach(std::shared_ptr<StreamEnd> end) {
    end_ = std::move(end);
    memory_ = end_->memory();
    receive_.renew_credit(memory_.receive.size);
    open_ = role_ == Role::accepting;
}

void Stream::release() {
    read_client();
    if (!send_.ended()) fail(StreamError::reset, StreamError::reset);
    if (!std::exchange(released_, true) && !failed()) ++revision_;
}

bool Stream::read_client() {
    if (!live()) return false;
    const ipc::StreamHeader& header = *memory_.header;
    // The flag is read first, since it makes the position final.
    const bool ended = (header.client_flags.load() & ipc::client_flag::send_ended) != 0;
    const auto before = std::tuple(send_.written(), send_.ended(), receive_.consumed());
    const bool was_ended = send_.ended();
    if ((!is_branch_ && !send_.offer(header.send.written.position(), ended, memory_.send.size)) ||
        !receive_.consume(header.receive.consumed.position(), shown_received_)) {
        fail(StreamError::bad_position, StreamError::reset);
        return true;
    }
    if (!is_branch_ && !reach(send_.written(), memory_.send, send_ring_used_)) return true;
    const bool renew =
        receive_.needs_credit() && receive_.consumed() > receive_.renew_beyond(memory_.receive.size);
    if (renew) receive_.renew_credit(memory_.receive.size);
    if (renew || send_.ended() != was_ended) ++revision_;
    return renew || before != std::tuple(send_.written(), send_.ended(), receive_.consumed());
}

bool Stream::reach(std::uint64_t position, const RingMemory& ring, Bytes& used) {
    const Bytes needed = std::min<Bytes>(position, ring.size);
    if (needed <= used || end_->take_memory(needed - std::exchange(used, needed))) return true;
    fail(StreamError::out_of_memory, StreamError::reset);
    return false;
}

void Stream::ask_for_doorbell() {
    if (!live()) return;
    // With bytes still to take, we come back by ourselves.
    if (send_.all_taken()) memory_.header->send.written.wake_beyond(send_.written());
    if (receive_.needs_credit())
        memory_.header->receive.consumed.wake_beyond(receive_.renew_beyond(memory_.receive.size));
}

void Stream::cancel_doorbell() {
    if (!live()) return;
    memory_.header->send.written.cancel_wake();
    memory_.header->receive.consumed.cancel_wake();
}

Wakes Stream::publish(bool insistent) {
    Wakes wakes;
    if (!end_ || shown_error_) return wakes;
    ipc::StreamHeader& header = *memory_.header;
    const bool already_owed = owes_wake();
    wakes.reader = publish_received(insistent);
    wakes.writer = publish_delivered(insistent);
    wakes.later = owes_wake() && !already_owed;

    const std::uint32_t flags = (open_ ? ipc::daemon_flag::open : 0) |
                                (open_ && receive_.complete() ? ipc::daemon_flag::receive_ended : 0) |
                                (peer_closed_ ? ipc::daemon_flag::send_refused : 0);
    // Bytes that are being placed have been acknowledged, so they come before any error.
    shown_error_ = failed() && open_arrivals_ == 0;
    if (std::exchange(shown_flags_, flags) == flags && !shown_error_) return wakes;
    header.daemon_flags.store(flags);
    if (shown_error_) header.error.store(error_);
    wakes.reader |= header.receive.written.take_waiter() | std::exchange(reader_owed_wake_, false);
    wakes.writer |= header.send.consumed.take_waiter() | std::exchange(writer_owed_wake_, false);
    return wakes;
}

bool Stream::publish_received(bool insistent) {
    const std::uint64_t before = std::exchange(shown_received_, receive_.readable());
    if (shown_received_ == before && !insistent) return false;
    reader_owed_wake_ |= memory_.header->receive.written.advance_to(shown_received_);

    const bool pushed = before < pushed_up_to_ && pushed_up_to_ <= shown_received_;
    const bool plenty = shown_received_ - receive_.consumed() >= worth_a_wake(memory_.receive);
    return (insistent || pushed || plenty) && std::exchange(reader_owed_wake_, false);
}

bool Stream::publish_delivered(bool insistent) {
    // The first copy's acknowledgement must not free bytes that a second copy is still reading.
    const std::uint64_t delivered = open_resends_ == 0 ? send_.delivered() : shown_delivered_;
    if ((std::exchange(shown_delivered_, delivered) == delivered && !insistent) || is_branch_) return false;
    writer_owed_wake_ |= memory_.header->send.consumed.advance_to(delivered);

    const bool plenty = send_.written() - delivered <= memory_.send.size - worth_a_wake(memory_.send);
    return (insistent || plenty) && std::exchange(writer_owed_wake_, false);
}

void Stream::fail(StreamError error, StreamError tell_peer) {
    // A peer that has reset the stream itself, or has gone, needs telling no longer.
    if (tell_peer == StreamError::none) reset_reason_ = tell_peer;
    if (failed()) return;
    error_ = error;
    reset_reason_ = tell_peer;
    ++revision_;
}

void Stream::branch_from(const Stream& trunk) {
    is_branch_ = true;
    memory_.send = trunk.memory_.send;
}

bool Stream::keep_up_with(const Stream& trunk) {
    const bool ended = trunk.send_.ended();
    if (failed() || (trunk.written() == written() && ended == send_.ended())) return false;
    if (ended) ++revision_;
    // A peer that reads no more is only told of the end, so it cannot be a ring behind.
    const bool possible = send_.offer(trunk.written(), ended, wire::max_ordinal);
    assert(possible);
    return possible;
}

std::optional<std::uint64_t> Stream::needs_from() const {
    if ((failed() || peer_closed_) && open_departures_ == 0) return std::nullopt;
    return shown_delivered_;
}

void Stream::show_branches(bool open, std::uint64_t delivered) {
    // With nothing left to take, the client is asked to ring for more.
    send_.raise_credit(written());
    send_.take_fresh(written());
    open_ = open;
    send_.on_acknowledged({0, delivered});
}

void Stream::on_frame(const wire::StreamFrame& frame) {
    if (frame.accepted && role_ == Role::connecting) open_ = true;
    if (frame.reset_reason != 0) {
        fail(error_from_peer(frame.reset_reason));
        return;
    }
    send_.raise_credit(frame.credit.value);
    peer_closed_ |= frame.closed;
    if (frame.finished && !receive_.finish_at(frame.final_offset.value)) {
        fail(StreamError::peer_misbehaved, StreamError::reset);
    }
}

std::uint64_t Stream::announce(wire::StreamFrame& frame) {
    frame.accepted = role_ == Role::accepting && open_;
    frame.finished = send_.ended();
    frame.closed = released_;
    frame.service = service_;
    frame.reset_reason = static_cast<std::uint16_t>(reset_reason_);
    frame.credit = {receive_.credit()};
    frame.final_offset = {send_.ended() ? send_.written() : 0};
    return announced_revision_ = revision_;
}

void Stream::on_announcement(std::uint64_t revision, bool delivered) {
    if (delivered) {
        acknowledged_revision_ = std::max(acknowledged_revision_, revision);
        announced_revision_ = std::max(announced_revision_, revision);
    } else if (revision == announced_revision_) {
        announced_revision_ = acknowledged_revision_;
    }
}

bool Stream::admit(Range range, bool push) {
    if (!receive_.permits(range)) fail(StreamError::peer_misbehaved, StreamError::reset);
    if (push) pushed_up_to_ = std::max(pushed_up_to_, range.end);
    return live() && reach(range.end, memory_.receive, receive_ring_used_);
}

Range Stream::claim_arrival(Range range) {
    const Range claimed = receive_.claim(range);
    if (!claimed.empty()) ++open_arrivals_;
    return claimed;
}

void Stream::commit_arrival(Range range) {
    receive_.commit(range);
    --open_arrivals_;
}

Range Stream::claim_fresh(Bytes most) {
    ++open_departures_;
    return send_.take_fresh(most);
}

Range Stream::claim_lost(Bytes most) {
    ++open_departures_;
    ++open_resends_;
    return send_.take_lost(most);
}

void Stream::commit_departure(bool was_lost) {
    --open_departures_;
    if (was_lost) --open_resends_;
}

void Stream::on_data_outcome(Range range, bool delivered) {
    delivered ? send_.on_acknowledged(range) : send_.on_lost(range);
}

bool Stream::finished() const {
    if (open_arrivals_ > 0 || open_departures_ > 0) return false;
    const bool peer_knows = !has_unconfirmed_news();
    if (failed()) return peer_knows || reset_reason_ == StreamError::none;
    return released_ && peer_knows && (peer_closed_ || send_.delivered() == send_.written());
}

}  // namespace braid::transport
