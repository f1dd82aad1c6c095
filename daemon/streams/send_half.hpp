#pragma once

#include "base/range_set.hpp"
#include "base/rate.hpp"

namespace braid::engine {

/// Which of a stream's outgoing bytes are unsent, lost or acknowledged. Offsets only: it touches no ring.
class SendHalf {
public:
    /// Takes the client's position. False if it has gone back, or beyond `limit`.
    [[nodiscard]] bool offer(std::uint64_t written, bool ended, std::uint64_t limit);
    /// No more will be offered.
    void end() { ended_ = true; }
    /// `granted` includes what has been returned.
    void raise_credit(std::uint64_t granted) {
        if (granted > credit_ + returned_) credit_ = granted - returned_;
    }
    /// Gives up the credit beyond what is written. False if there is none.
    bool return_credit();
    [[nodiscard]] Bytes unused_credit() const { return credit_ - std::min(credit_, written_); }
    [[nodiscard]] Bytes returned_credit() const { return returned_; }

    [[nodiscard]] std::uint64_t written() const { return written_; }
    [[nodiscard]] bool ended() const { return ended_; }
    [[nodiscard]] std::uint64_t taken() const { return next_; }
    [[nodiscard]] bool all_taken() const { return next_ == written_; }
    [[nodiscard]] Bytes fresh_bytes() const { return std::min(written_, credit_) - next_; }
    [[nodiscard]] bool has_lost() const { return !lost_.empty(); }
    /// The bytes below this are no longer needed.
    [[nodiscard]] std::uint64_t delivered() const { return acknowledged_.prefix_end(); }

    Range take_fresh(Bytes most);
    Range take_lost(Bytes most);

    void on_acknowledged(Range range);
    void on_lost(Range range);

private:
    std::uint64_t written_ = 0;
    std::uint64_t credit_ = 0;
    Bytes returned_ = 0;
    std::uint64_t next_ = 0;
    bool ended_ = false;
    RangeSet acknowledged_;
    RangeSet lost_;
};

}  // namespace braid::engine
