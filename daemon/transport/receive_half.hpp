#pragma once

#include <optional>

#include "base/range_set.hpp"
#include "base/rate.hpp"

namespace braid::transport {

/// Which of a stream's incoming bytes are being copied into its ring, and which are there. Offsets only.
class ReceiveHalf {
public:
    /// Takes the client's position. False if it is impossible.
    [[nodiscard]] bool consume(std::uint64_t consumed, std::uint64_t published) {
        if (consumed < consumed_ || consumed > published) return false;
        consumed_ = consumed;
        return true;
    }

    /// False if that contradicts what the peer sent before.
    [[nodiscard]] bool finish_at(std::uint64_t final_offset) {
        const bool beyond = !claimed_.empty() && claimed_.ranges().back().end > final_offset;
        if (beyond || final_offset_.value_or(final_offset) != final_offset) return false;
        final_offset_ = final_offset;
        return true;
    }

    [[nodiscard]] bool permits(Range range) const {
        return !claimed_.overgrown() && range.end <= std::min(credit_, final_offset_.value_or(credit_));
    }

    /// The first part of `range` that nobody has claimed. Its claimant alone writes it, and must commit it.
    Range claim(Range range) {
        const Range gap = claimed_.first_gap(range);
        claimed_.insert(gap);
        return gap;
    }
    void commit(Range range) { committed_.insert(range); }

    [[nodiscard]] std::uint64_t readable() const { return committed_.prefix_end(); }
    [[nodiscard]] std::uint64_t consumed() const { return consumed_; }
    [[nodiscard]] bool complete() const { return final_offset_ == readable(); }

    /// Credit is renewed once the client has read beyond this: an eighth of the ring, or anything at all if
    /// the sender has run out.
    [[nodiscard]] std::uint64_t renew_beyond(Bytes ring_size) const {
        return credit_ - ring_size + (readable() == credit_ ? 0 : ring_size / 8);
    }
    [[nodiscard]] bool needs_credit() const { return !final_offset_ || *final_offset_ > credit_; }
    void renew_credit(Bytes ring_size) { credit_ = consumed_ + ring_size; }
    [[nodiscard]] std::uint64_t credit() const { return credit_; }

private:
    RangeSet claimed_;
    RangeSet committed_;
    std::uint64_t consumed_ = 0;
    std::uint64_t credit_ = 0;
    std::optional<std::uint64_t> final_offset_;
};

}  // namespace braid::transport
