#include "libclient/cuda/pinned_ring.hpp"

#include <algorithm>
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

std::span<std::byte> PinnedRing::pinned_part(std::span<const std::byte> bytes) const {
    const std::size_t offset = static_cast<std::size_t>(bytes.data() - ring_.data()) % ring_.size();
    return ring_.subspan(offset, std::min(bytes.size(), ring_.size() - offset));
}

}  // namespace braid::cuda
