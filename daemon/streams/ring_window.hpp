#pragma once

#include <algorithm>

#include "base/range_set.hpp"
#include "daemon/streams/stream_end.hpp"

namespace braid::engine {

/// How far one ring may be filled, and the memory that this takes. Offsets only: it touches no ring.
///
///     kept.begin       tail         head       limit
///         |    dead     |   live     |  promised |       no pages, up to kept.begin + the ring's size
///
/// Pages follow the position round the ring, so all from `kept.begin` to `limit` is paid for. With a loan of
/// the whole ring, the limit follows the tail and nothing is freed. Without one the window slides: the dead
/// pages are freed, and only then does the limit move on. The limit never rises while pages are being freed.
class RingWindow {
public:
    struct Use {
        std::uint64_t tail = 0;
        std::uint64_t head = 0;
        std::uint64_t needed = 0;  ///< The client cannot go on until the limit is here.
    };

    /// Less would be slower under pressure, and more would admit fewer streams.
    static constexpr Bytes least_bytes = 128 * kibibyte;
    static_assert(least_bytes * 3 / 4 >= ipc::Window::assured_bytes);

    /// What a ring is admitted with, and keeps. Three quarters of it are always usable.
    static constexpr Bytes floor_for(Bytes ring_size, Bytes page_size) {
        return std::min(ring_size, std::max(least_bytes, 4 * page_size));
    }

    /// The floor has been paid for. `lender` must outlast every other call.
    void open(const RingMemory& ring, StreamEnd& lender);

    /// Borrows, repays and moves the limit. If it returns any offsets, their pages are to be freed, and the
    /// window stands still until on_freed().
    [[nodiscard]] Range advance(const Use& use);
    void on_freed();

    /// Whether the share is roomy enough for the ring to keep its loan.
    [[nodiscard]] bool may_keep_loan(std::uint64_t head, bool quiet) const;
    /// Nothing has been or will be written from `limit` on, until the limit rises again. The next advance()
    /// frees what it can.
    void withdraw(std::uint64_t limit, bool keep_loan);
    /// Has the next advance() free the dead pages, unless the ring is in full use.
    void tidy() { trim_due_ |= !whole_ || closed_; }
    /// No byte will ever lie beyond `end`.
    void close_at(std::uint64_t end);
    /// Takes the whole ring for good. False if the share has no room for it.
    [[nodiscard]] bool hold(bool pinned);

    [[nodiscard]] std::uint64_t limit() const { return limit_; }
    [[nodiscard]] Bytes floor() const { return floor_; }
    /// The limit is a whole ring beyond the tail, and follows it.
    [[nodiscard]] bool whole() const { return whole_ && !freeing_ && !trim_due_; }
    [[nodiscard]] Bytes usual_bytes() const { return whole() ? size_ : floor_; }
    /// A sliding window moves once the tail is beyond this.
    [[nodiscard]] std::uint64_t slides_beyond() const {
        return limit_ - std::min(limit_, floor_ * 3 / 4 + 1);
    }
    [[nodiscard]] bool held() const { return held_; }
    /// Whether its bytes may move to other pages: all are paid for, and the next freeing will find the old
    /// ones.
    [[nodiscard]] bool may_shift(std::uint64_t tail) const {
        return whole() && !pinned_ && page_below(tail) > kept_.begin;
    }
    [[nodiscard]] bool freeing() const { return freeing_; }
    /// The last advance() could not borrow what was needed.
    [[nodiscard]] bool starved() const { return starved_; }
    [[nodiscard]] bool has_dead_pages(std::uint64_t tail) const;
    /// It has a loan that might be called in, or pages that tidy() would free.
    [[nodiscard]] bool has_surplus(std::uint64_t tail) const;

private:
    [[nodiscard]] std::uint64_t page_below(std::uint64_t offset) const { return offset & ~(page_size_ - 1); }
    [[nodiscard]] std::uint64_t page_above(std::uint64_t offset) const {
        return page_below(offset + page_size_ - 1);
    }
    [[nodiscard]] Bytes footprint(std::uint64_t limit) const;
    [[nodiscard]] bool is_busy(std::uint64_t head) const { return head - kept_.begin >= floor_ / 8; }
    /// Borrows what is missing to `bytes`.
    bool cover(Bytes bytes, Loan loan);
    Range begin_freeing(std::uint64_t tail);
    void raise_limit(const Use& use);

    StreamEnd* lender_ = nullptr;
    Bytes size_ = 0;
    Bytes page_size_ = 0;
    Bytes floor_ = 0;
    Bytes paid_ = 0;  ///< The floor and all loans. Never less than the footprint.

    std::uint64_t limit_ = 0;
    Range kept_;     ///< What the last freeing spared. Pages beyond the head may be left of an earlier lap.
    Range keeping_;  ///< What the present one spares.

    bool whole_ = false;
    bool held_ = false;
    bool pinned_ = false;
    bool closed_ = false;
    bool trim_due_ = false;
    bool freeing_ = false;
    bool starved_ = false;
};

}  // namespace braid::engine
