#include "libclient/staging_ring.hpp"

#include <sys/mman.h>

#include "libclient/fork_safety.hpp"

namespace braid::client {

StagingRing::~StagingRing() {
    // In a forked child, the addresses may by now hold something else.
    if (base_ != nullptr && generation_ == fork_generation()) ::munmap(base_, 2 * size_);
}

bool StagingRing::map() {
    if (base_ != nullptr) return true;
    void* span =
        ::mmap(nullptr, 2 * size_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (span == MAP_FAILED) return false;

    // With an old size of zero, mremap maps the same pages again. That needs no descriptor.
    void* second_half = static_cast<std::byte*>(span) + size_;
    if (::mremap(span, 0, size_, MREMAP_MAYMOVE | MREMAP_FIXED, second_half) == MAP_FAILED ||
        ::madvise(span, 2 * size_, MADV_DONTFORK) != 0) {
        ::munmap(span, 2 * size_);
        return false;
    }
    base_ = static_cast<std::byte*>(span);
    generation_ = fork_generation();
    return true;
}

}  // namespace braid::client
