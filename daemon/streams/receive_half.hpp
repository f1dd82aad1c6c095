#pragma once

#include <optional>

#include "base/range_set.hpp"
#include "base/rate.hpp"

namespace braid::engine {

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
        if (claimed_end() > final_offset || final_offset_.value_or(final_offset) != final_offset)
            return false;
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
    [[nodiscard]] std::optional<std::uint64_t> final_offset() const { return final_offset_; }
    [[nodiscard]] std::uint64_t claimed_end() const {
        return claimed_.empty() ? 0 : claimed_.ranges().back().end;
    }

    /// Credit for a whole ring is renewed once it can grow by more than this: an eighth of the ring, or by
    /// anything at all if the sender has run out.
    [[nodiscard]] Bytes renewal_step(Bytes ring_size) const {
        return readable() == credit_ ? 0 : ring_size / 8;
    }
    [[nodiscard]] bool needs_credit() const { return !final_offset_ || *final_offset_ > credit_; }
    void renew_credit(std::uint64_t credit) { credit_ = credit; }
    /// The peer has given back `total` so far. False if it has used some of that, or never had it.
    [[nodiscard]] bool take_back_credit(Bytes total) {
        if (total - returned_ > credit_ - claimed_end()) return false;
        credit_ -= total - returned_;
        returned_ = total;
        return true;
    }
    [[nodiscard]] std::uint64_t credit() const { return credit_; }
    [[nodiscard]] Bytes returned_credit() const { return returned_; }

private:
    RangeSet claimed_;
    RangeSet committed_;
    std::uint64_t consumed_ = 0;
    std::uint64_t credit_ = 0;
    Bytes returned_ = 0;
    std::optional<std::uint64_t> final_offset_;
};

}  // namespace braid::engine
