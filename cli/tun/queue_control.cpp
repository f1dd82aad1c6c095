#include "cli/tun/queue_control.hpp"

#include <cmath>

namespace braid::tun {

bool QueueControl::admit(std::size_t bytes, std::size_t unacknowledged, Duration round_trip, Instant now) {
    const Duration age = oldest_age(unacknowledged, now);
    if (should_drop(unacknowledged > harmless_bytes && age > round_trip + target, now)) return false;

    added_bytes_ += bytes;
    if (marks_.empty() || now - marks_[marks_.size() - 1].added >= mark_spacing) marks_.push({.added = now});
    marks_[marks_.size() - 1].end = added_bytes_;
    return true;
}

Duration QueueControl::oldest_age(std::size_t unacknowledged, Instant now) {
    while (!marks_.empty() && marks_[0].end + unacknowledged <= added_bytes_) marks_.pop();
    return marks_.empty() ? 0ns : now - marks_[0].added;
}

bool QueueControl::should_drop(bool too_long, Instant now) {
    if (!too_long) {
        next_drop_ = never;
        return false;
    }
    if (next_drop_ == never) {
        next_drop_ = now + interval;
        // What worked a moment ago is a good guess, but must fade, or each spell would start harder.
        drops_ = last_drop_ > now - 16 * interval ? drops_ / 2 : 0;
    }
    if (now < next_drop_) return false;

    last_drop_ = now;
    next_drop_ = now + scaled(interval, 1 / std::sqrt(++drops_));
    return true;
}

}  // namespace braid::tun
