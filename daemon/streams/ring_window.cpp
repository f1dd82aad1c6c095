#include "daemon/streams/ring_window.hpp"

#include <cassert>
#include <utility>

namespace braid::engine {

void RingWindow::open(const RingMemory& ring, StreamEnd& lender) {
    lender_ = &lender;
    size_ = ring.size;
    page_size_ = ring.page_size;
    paid_ = floor_ = floor_for(size_, page_size_);
    held_ = floor_ == size_;
    whole_ = held_ || cover(size_, Loan::spare);
    limit_ = paid_;
}

Range RingWindow::advance(const Use& use) {
    starved_ = false;
    if (freeing_) return {};
    if (std::exchange(trim_due_, false)) {
        if (const Range unused = begin_freeing(use.tail); !unused.empty()) return unused;
    }
    if (!whole_ && !closed_ && (is_busy(use.head) || use.needed > limit_))
        whole_ = cover(size_, Loan::traffic);
    if (!whole_ && !closed_ && use.tail > slides_beyond()) {
        if (const Range unused = begin_freeing(use.tail); !unused.empty()) return unused;
    }
    if (!closed_) raise_limit(use);

    const Bytes owed = whole_ ? size_ : std::max(floor_, footprint(limit_));
    assert(owed <= paid_);
    if (owed < paid_) lender_->repay(std::exchange(paid_, owed) - owed);
    return {};
}

void RingWindow::raise_limit(const Use& use) {
    limit_ = std::max(limit_, whole_ ? use.tail + size_ : kept_.begin + floor_);
    if (use.needed <= limit_ || use.needed > use.tail + size_) return;
    // Exactly what is needed, so that all of it comes back for the next ring that waits.
    const Bytes bytes = footprint(use.needed);
    starved_ = bytes > paid_ && !cover(bytes, Loan::progress);
    if (!starved_) limit_ = use.needed;
}

Range RingWindow::begin_freeing(std::uint64_t tail) {
    if (!has_dead_pages(tail)) return {};
    keeping_ = {page_below(tail), page_above(limit_)};
    freeing_ = keeping_.size() < size_;
    if (freeing_) return {keeping_.end, keeping_.begin + size_};
    kept_ = keeping_;
    return {};
}

void RingWindow::on_freed() {
    if (std::exchange(freeing_, false)) kept_ = keeping_;
}

bool RingWindow::may_keep_loan(std::uint64_t head, bool quiet) const {
    return held_ || (whole_ && lender_->borrow(0, quiet || !is_busy(head) ? Loan::spare : Loan::traffic));
}

void RingWindow::withdraw(std::uint64_t limit, bool keep_loan) {
    if (pinned_) return;
    limit_ = std::min(limit_, limit);
    whole_ = held_ || (whole_ && keep_loan);
    trim_due_ = true;
}

void RingWindow::close_at(std::uint64_t end) {
    if (limit_ < end) return;
    limit_ = end;
    whole_ = held_;
    closed_ = true;
}

bool RingWindow::hold(bool pinned) {
    assert(!freeing_);
    if (paid_ < size_ && !cover(size_, Loan::hold)) return false;
    whole_ = held_ = true;
    pinned_ |= pinned;
    return true;
}

bool RingWindow::has_dead_pages(std::uint64_t tail) const {
    return !pinned_ && (page_below(tail) > kept_.begin || page_above(limit_) < kept_.end);
}

bool RingWindow::has_surplus(std::uint64_t tail) const {
    return (!held_ && paid_ > floor_) || ((!whole_ || closed_) && has_dead_pages(tail));
}

Bytes RingWindow::footprint(std::uint64_t limit) const {
    return std::min(size_, std::max(page_above(limit), kept_.end) - kept_.begin);
}

bool RingWindow::cover(Bytes bytes, Loan loan) {
    if (!lender_->borrow(bytes - paid_, loan)) return false;
    paid_ = bytes;
    return true;
}

}  // namespace braid::engine
