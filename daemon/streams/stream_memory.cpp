// The part of Stream that decides how much memory its rings have.
#include "daemon/streams/stream.hpp"

namespace braid::engine {
namespace {

/// A direction that carries less than this in `quiet_time` is quiet, so heartbeats keep no memory.
constexpr Bytes trickle_bytes = 64 * kibibyte;

/// No host admits a ring with more, so credit beyond this is a loan.
constexpr Bytes largest_floor = RingWindow::floor_for(mebibyte, 64 * kibibyte);

/// What the writer of a crowded stream may put in at a time. Less would cost more wake-ups, more would cost
/// cache.
constexpr Bytes crowded_portion = 256 * kibibyte;
constexpr Bytes worth_rewinding = 64 * kibibyte;

std::span<std::byte> pages_at(const RingMemory& ring, Range range) {
    return {ring.at(range.begin), range.size()};
}

}  // namespace

std::span<std::byte> Stream::move_send_window() {
    if (is_branch_) return {};
    if (send_.ended()) {
        send_window_.close_at(send_.written());
    } else if (failed()) {
        // The client may keep a failed stream for long, and must not keep the unused part of its loans.
        send_window_.close_at(
            std::min(send_window_.limit(), shared_send_window_.stop_writer(send_.written())));
    }
    if (kept_after_failure()) send_window_.tidy();
    RingWindow::Use use{.tail = shown_delivered_, .head = send_.written()};
    move_gate();
    const std::uint64_t needed = shared_send_window_.hear_client(send_window_);
    // Only a rise of the gate wakes its writer, so it must never be beyond the ring's own room.
    if (const auto gate = shared_send_window_.gate(); gate && needed <= use.tail + memory_.send.size)
        shared_send_window_.set_gate(std::max(*gate, needed));
    if (send_window_.held()) shared_send_window_.set_gate({});
    // Otherwise a writer could fill the whole ring piece by piece, with loans that are meant for one piece.
    if (use.head - use.tail <= send_window_.floor()) use.needed = needed;
    const Range unused = send_window_.advance(use);
    shared_send_window_.show(send_window_);
    return pages_at(memory_.send, unused);
}

/// Streams that all went round their whole rings would fault in gigabytes, and keep no byte in any cache. So
/// in a crowd each is written a portion at a time, and always into the same pages.
void Stream::move_gate() {
    // Where the reader is what it waits for, a writer may count on the whole ring.
    if (!crowded_ || !sending() || send_.ended() || out_of_credit() || !send_window_.whole() ||
        send_window_.held())
        return shared_send_window_.set_gate({});
    const std::uint64_t written = send_.written();
    const bool empty = shown_delivered_ == written;
    if (const auto gate = shared_send_window_.gate(); gate && (!empty || *gate >= written + crowded_portion))
        return;

    const std::uint64_t claimed = shared_send_window_.stop_writer(written);
    if (empty && claimed == written && send_window_.may_shift(written))
        shared_send_window_.rewind(memory_.send, written);
    shared_send_window_.set_gate(std::max(claimed, written + (empty ? crowded_portion : 0)));
}

/// A reader that keeps up then uses the same few pages, which stay in the cache.
void Stream::rewind_receive_ring() {
    const std::uint64_t head = receive_.claimed_end();
    if (memory_.receive.at(head) < memory_.receive.base + worth_rewinding || head != shown_received_ ||
        memory_.header->receive.consumed.position() != head)
        return;
    if (receive_window_.may_shift(receive_tail())) shared_receive_window_.rewind(memory_.receive, head);
}

std::span<std::byte> Stream::move_receive_window() {
    if (const auto end = live() ? receive_.final_offset() : receive_.claimed_end())
        receive_window_.close_at(*end);
    if (kept_after_failure()) receive_window_.tidy();
    RingWindow::Use use{.tail = receive_tail(), .head = std::max(receive_tail(), receive_.readable())};
    const std::uint64_t needed = shared_receive_window_.hear_client(receive_window_);
    // A reader may wait for a large piece that is not being sent, which must not tie up a loan.
    if (use.head - use.tail >= receive_window_.floor() / 2) use.needed = needed;
    const Range unused = receive_window_.advance(use);
    shared_receive_window_.show(receive_window_);

    const std::uint64_t limit = receive_window_.limit();
    const bool gradual = receive_window_.whole() && limit != receive_.final_offset();
    if (live() && receive_.needs_credit() &&
        limit > receive_.credit() + (gradual ? receive_.renewal_step(memory_.receive.size) : 0)) {
        receive_.renew_credit(limit);
        ++revision_;
    }
    return pages_at(memory_.receive, unused);
}

std::uint64_t Stream::receive_tail() const {
    return released_ && open_arrivals_ == 0 ? receive_.claimed_end() : receive_.consumed();
}

bool Stream::has_credit_to_return() const {
    // A receiver that grants the same again has a pinned ring.
    const bool lent = send_.unused_credit() > largest_floor && send_.unused_credit() != credit_last_returned_;
    return sending() && !send_.ended() && (send_.written() != written_when_quiet_ || lent);
}

bool Stream::needs_review() const {
    if (!end_ || failed()) return false;
    const bool sending_has_surplus = !is_branch_ && (send_window_.has_surplus(shown_delivered_) ||
                                                     send_window_.has_dead_pages(shown_delivered_));
    return aborted_ || reads_orphan() || sending_has_surplus || has_credit_to_return() ||
           receive_window_.has_surplus(receive_tail());
}

bool Stream::has_gone_quiet() {
    const bool busy = send_.written() - written_when_busy_ >= trickle_bytes;
    quiet_for_ += review_interval;
    if (!busy && quiet_for_ < quiet_time) return false;
    written_when_busy_ = send_.written();
    quiet_for_ = {};
    return !busy;
}

void Stream::review() {
    if (!end_ || failed()) return;
    const bool stalled = std::exchange(delivered_at_review_, send_.delivered()) == send_.delivered();
    // A branch that has credit may be waiting for another branch's reader.
    const bool unread = stalled && undelivered() > 0 && send_.fresh_bytes() == 0;
    stalled_for_ = aborted_ && unread ? stalled_for_ + review_interval : Duration{};
    // A slow reader earns new credit too rarely to show that it reads, so any frame says so.
    const bool has_read = std::exchange(consumed_at_review_, receive_.consumed()) != receive_.consumed();
    if (has_read && reads_orphan()) ++revision_;

    // Only the sender can tell when credit is safe to take back, so it is the one to offer it.
    const bool quiet = has_gone_quiet();
    if (quiet && has_credit_to_return()) {
        credit_last_returned_ = send_.unused_credit();
        if (send_.return_credit()) ++revision_;
    }
    if (quiet) written_when_quiet_ = send_.written();

    if (!is_branch_) {
        const bool keep_loan = send_window_.may_keep_loan(send_.written(), quiet);
        if (quiet || (send_window_.whole() && !keep_loan))
            send_window_.withdraw(shared_send_window_.stop_writer(send_.written()), keep_loan);
        send_window_.tidy();
    }
    if (receive_window_.whole() && !receive_window_.may_keep_loan(receive_.readable(), false))
        receive_window_.withdraw(receive_.credit(), false);
    receive_window_.tidy();
}

}  // namespace braid::engine
