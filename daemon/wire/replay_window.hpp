#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace braid::wire {

/// Takes each number at most once, and none that is far behind the newest. A ring of bits, as in RFC 6479.
class ReplayWindow {
public:
    [[nodiscard]] std::uint64_t newest() const { return newest_; }

    /// The number that ends in these bits and is nearest to the newest, as in RFC 9000, appendix A.3.
    [[nodiscard]] std::uint64_t complete(std::uint32_t low_bits) const {
        const auto ahead = static_cast<std::int32_t>(low_bits - static_cast<std::uint32_t>(newest_));
        return newest_ + static_cast<std::uint64_t>(std::int64_t{ahead});
    }

    /// Only for a number that has proved genuine.
    bool take(std::uint64_t number) {
        const std::uint64_t word = number / word_bits;
        const std::uint64_t newest_word = newest_ / word_bits;
        if (word + words <= newest_word) return false;
        for (std::uint64_t stale = newest_word + 1; stale <= std::min(word, newest_word + words); ++stale)
            seen_[stale % words] = 0;
        newest_ = std::max(newest_, number);
        const std::uint64_t bit = std::uint64_t{1} << number % word_bits;
        const bool fresh = (seen_[word % words] & bit) == 0;
        seen_[word % words] |= bit;
        return fresh;
    }

private:
    static constexpr std::uint64_t word_bits = 64;
    /// Several whole bursts, which is as far as networks reorder.
    static constexpr std::uint64_t words = 16;

    std::uint64_t newest_ = 0;
    std::array<std::uint64_t, words> seen_{};
};

}  // namespace braid::wire
