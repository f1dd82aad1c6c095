#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace braid {

/// The numbers from `begin` up to, and without, `end`.
struct Range {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;

    [[nodiscard]] constexpr std::uint64_t size() const { return end - begin; }
    [[nodiscard]] constexpr bool empty() const { return begin >= end; }
    constexpr bool operator==(const Range&) const = default;
};

/// A set of numbers, kept as sorted ranges that do not touch. Made for few ranges, and for growth at the end.
class RangeSet {
public:
    /// Far more than loss and reordering leave behind. A set that a peer can fill is not let grow beyond it.
    static constexpr std::size_t most_ranges = 1 << 16;

    [[nodiscard]] bool overgrown() const { return ranges_.size() > most_ranges; }
    void insert(Range range);
    void erase(Range range);
    void clear() { ranges_.clear(); }

    [[nodiscard]] bool empty() const { return ranges_.empty(); }
    [[nodiscard]] bool contains(std::uint64_t number) const;
    [[nodiscard]] std::span<const Range> ranges() const { return ranges_; }

    /// The lowest number that is not in the set.
    [[nodiscard]] std::uint64_t prefix_end() const {
        return !empty() && ranges_.front().begin == 0 ? ranges_.front().end : 0;
    }

    /// The first part of `within` that is not in the set; empty if there is none.
    [[nodiscard]] Range first_gap(Range within) const;

private:
    [[nodiscard]] std::vector<Range>::const_iterator first_ending_after(std::uint64_t number) const {
        return std::ranges::upper_bound(ranges_, number, {}, &Range::end);
    }

    std::vector<Range> ranges_;
};

}  // namespace braid
