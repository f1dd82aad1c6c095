#include "libclient/cuda/pinned_ring.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "libclient/cuda/runtime_errors.hpp"

namespace braid::cuda {

PinnedRing::PinnedRing(std::span<std::byte> ring) : ring_(ring) {
    check(cudaHostRegister(ring.data(), ring.size(), cudaHostRegisterPortable),
          "cannot pin the stream's rings");
}

PinnedRing::~PinnedRing() {
    if (!ring_.empty()) cudaHostUnregister(ring_.data());
}

void PinnedRing::unpin() {
    check(cudaHostUnregister(std::exchange(ring_, {}).data()), "cannot unpin the stream's rings");
}

std::span<std::byte> PinnedRing::part_to_copy(std::span<const std::byte> bytes) const {
    const std::uintptr_t distance =
        reinterpret_cast<std::uintptr_t>(bytes.data()) - reinterpret_cast<std::uintptr_t>(ring_.data());
    if (distance >= 2 * ring_.size()) return {const_cast<std::byte*>(bytes.data()), bytes.size()};
    const std::size_t offset = distance % ring_.size();
    return ring_.subspan(offset, std::min(bytes.size(), ring_.size() - offset));
}

}  // namespace braid::cuda
