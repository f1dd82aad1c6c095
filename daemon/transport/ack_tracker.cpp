#include "daemon/transport/ack_tracker.hpp"

namespace braid::transport {
namespace {

constexpr std::size_t most_unacknowledged = 64;
constexpr Bytes worth_an_ack = 16 * kibibyte;
/// Long enough for a program to answer, and far from what makes the sender try another path.
constexpr Duration answer_time = 150us;

}  // namespace

bool AckTracker::add(PacketNumber number, Urgency urgency, const Arrival& arrival, Instant now) {
    const bool in_order = number == newest_ + 1;
    if (!in_order && (number < oldest_known_ || received_.contains(number.value))) return false;
    received_.insert({number.value, number.value + 1});
    // Lost numbers are never sent again, so their holes have to be forgotten.
    if (received_.ranges().size() > wire::AckFrame::max_ranges) {
        oldest_known_ = {received_.ranges().front().end};
        received_.erase({0, oldest_known_.value});
    }
    newest_ = std::max(newest_, number);
    if (arrival.congestion_marked) ++congestion_marks_;
    if (urgency == Urgency::none) return true;
    if (number >= newest_asking_) {
        newest_asking_ = number;
        newest_asking_at_ = arrival.at;
    }
    plan_ack(1, arrival.size, in_order ? urgency : Urgency::now, now);
    return true;
}

void AckTracker::add_next(std::size_t count, Urgency urgency, const Arrival& arrival, Instant now) {
    received_.insert({newest_.value + 1, newest_.value + 1 + count});
    newest_asking_ = newest_ = newest_ + count;
    newest_asking_at_ = arrival.at;
    plan_ack(count, arrival.size, urgency, now);
}

void AckTracker::plan_ack(std::size_t packets, Bytes size, Urgency urgency, Instant now) {
    unacknowledged_ += packets;
    unacknowledged_bytes_ += size;
    const Duration delay = urgency == Urgency::with_answer ? answer_time : max_ack_delay;
    const bool at_once = urgency == Urgency::now || unacknowledged_ >= most_unacknowledged ||
                         (urgency == Urgency::once_worth_it && unacknowledged_bytes_ >= worth_an_ack);
    ack_due_at_ = std::min(ack_due_at_, at_once ? now : now + delay);
}

wire::AckFrame AckTracker::take_ack(Instant now) {
    ack_due_at_ = never;
    unacknowledged_ = 0;
    unacknowledged_bytes_ = 0;
    wire::AckFrame ack{.arrived_at = newest_asking_at_,
                       .delay = now - newest_asking_at_,
                       .congestion_marks = congestion_marks_,
                       .range_count = received_.ranges().size()};
    std::ranges::copy(received_.ranges(), ack.range_storage.begin());
    return ack;
}

}  // namespace braid::transport
