#include "daemon/streams/send_half.hpp"

namespace braid::engine {

bool SendHalf::offer(std::uint64_t written, bool ended, std::uint64_t limit) {
    if (ended_) return true;
    if (written < written_ || written > limit) return false;
    written_ = written;
    ended_ = ended;
    return true;
}

bool SendHalf::return_credit() {
    const Bytes unused = unused_credit();
    returned_ += unused;
    credit_ -= unused;
    return unused > 0;
}

Range SendHalf::take_fresh(Bytes most) {
    const Range range{next_, next_ + std::min(most, fresh_bytes())};
    next_ = range.end;
    return range;
}

Range SendHalf::take_lost(Bytes most) {
    Range range = lost_.ranges().front();
    range.end = std::min(range.end, range.begin + most);
    lost_.erase(range);
    return range;
}

void SendHalf::on_acknowledged(Range range) {
    acknowledged_.insert(range);
    lost_.erase(range);
}

void SendHalf::on_lost(Range range) {
    // Another copy of some of it may have arrived.
    for (Range gap = acknowledged_.first_gap(range); !gap.empty();
         gap = acknowledged_.first_gap({gap.end, range.end})) {
        lost_.insert(gap);
    }
}

}  // namespace braid::engine
