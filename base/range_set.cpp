#include "base/range_set.hpp"

namespace braid {

void RangeSet::insert(Range range) {
    if (range.empty()) return;
    if (!empty() && ranges_.back().end == range.begin) {
        ranges_.back().end = range.end;
        return;
    }
    const auto first = std::ranges::lower_bound(ranges_, range.begin, {}, &Range::end);
    const auto last = std::ranges::upper_bound(first, ranges_.end(), range.end, {}, &Range::begin);
    if (first == last) {
        ranges_.insert(first, range);
        return;
    }
    *first = {std::min(first->begin, range.begin), std::max((last - 1)->end, range.end)};
    ranges_.erase(first + 1, last);
}

void RangeSet::erase(Range range) {
    if (range.empty()) return;
    const auto first = first_ending_after(range.begin);
    const auto last = std::ranges::lower_bound(first, ranges_.cend(), range.end, {}, &Range::begin);
    if (first == last) return;
    const Range before{first->begin, range.begin};
    const Range after{range.end, (last - 1)->end};
    auto place = ranges_.erase(first, last);
    if (!after.empty()) place = ranges_.insert(place, after);
    if (!before.empty()) ranges_.insert(place, before);
}

bool RangeSet::contains(std::uint64_t number) const {
    const auto found = first_ending_after(number);
    return found != ranges_.end() && found->begin <= number;
}

Range RangeSet::first_gap(Range within) const {
    auto next = first_ending_after(within.begin);
    if (next != ranges_.end() && next->begin <= within.begin) {
        within.begin = next->end;
        ++next;
    }
    if (next != ranges_.end()) within.end = std::min(within.end, next->begin);
    return within.empty() ? Range{} : within;
}

}  // namespace braid
