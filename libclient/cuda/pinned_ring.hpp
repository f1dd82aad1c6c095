#pragma once

#include <cstddef>
#include <span>

namespace braid::cuda {

/// A ring that is registered with CUDA. Only the first of its two mappings is: CUDA does not say what
/// registering the same pages twice does, and refuses a copy that leaves its registered range.
class PinnedRing {
public:
    explicit PinnedRing(std::span<std::byte> ring);
    PinnedRing(const PinnedRing&) = delete;
    PinnedRing& operator=(const PinnedRing&) = delete;
    ~PinnedRing();

    /// As the destructor does, but throws if it fails.
    void unpin();

    [[nodiscard]] std::size_t size() const { return ring_.size(); }

    /// The registered address of `bytes`, which may be in either mapping, as far as the ring's end.
    /// A compressed message's bytes lie elsewhere, and are returned as they are: CUDA copies those too, more
    /// slowly.
    [[nodiscard]] std::span<std::byte> part_to_copy(std::span<const std::byte> bytes) const;

private:
    std::span<std::byte> ring_;
};

}  // namespace braid::cuda
