#include "ipc/stream_mapping.hpp"

#include <sys/mman.h>

#include "ipc/failure.hpp"

namespace braid::ipc {

StreamMapping::StreamMapping(int file, RingSizes rings) : rings_(rings) {
    void* span = ::mmap(nullptr, span_bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (span == MAP_FAILED) throw Failure::of_system_call("cannot find address space for a stream's rings");
    base_ = static_cast<std::byte*>(span);

    std::byte* next = base_;
    const auto append = [&](off_t offset, std::size_t bytes) {
        std::byte* at = next;
        next += bytes;
        return ::mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, offset) != MAP_FAILED;
    };
    // Neighbours in the file share a mapping, since the kernel limits their number.
    const bool mapped = append(0, header_bytes + rings.send) &&
                        append(header_bytes, rings.send + rings.receive) &&
                        append(header_bytes + rings.send, rings.receive) &&
                        ::madvise(base_, span_bytes(), MADV_DONTFORK) == 0;
    if (!mapped) {
        const int cause = errno;
        ::munmap(base_, span_bytes());
        errno = cause;
        throw Failure::of_system_call("cannot map a stream's rings");
    }
}

StreamMapping::~StreamMapping() {
    if (base_ != nullptr) ::munmap(base_, span_bytes());
}

std::size_t StreamMapping::span_bytes() const {
    return stream_file_bytes(rings_) + rings_.send + rings_.receive;
}

}  // namespace braid::ipc
