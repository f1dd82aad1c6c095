#pragma once

#include <cstddef>
#include <span>

#include "ipc/stream_layout.hpp"

namespace braid::engine {

/// Ring memory was last in a client's cache, and the processor's own prefetching stops at every page.
inline void prefetch(std::span<const std::byte> bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += ipc::cache_line_bytes) __builtin_prefetch(&bytes[at]);
}

}  // namespace braid::engine
