#pragma once

#include <cstddef>

#include "base/rate.hpp"
#include "ipc/stream_layout.hpp"

namespace braid::transport {

/// A ring that is mapped twice in a row, so that any `size` bytes of it are contiguous.
struct RingMemory {
    std::byte* base = nullptr;
    Bytes size = 0;  ///< A power of two.

    [[nodiscard]] std::byte* at(std::uint64_t offset) const { return base + (offset & (size - 1)); }
};

struct StreamMemory {
    ipc::StreamHeader* header = nullptr;
    RingMemory send;
    RingMemory receive;
};

/// A client's end of a stream, as the daemon holds it. The memory stays mapped while this object lives.
/// Any thread may call it or drop the last reference, though never with the engine's lock held.
class StreamEnd {
public:
    virtual ~StreamEnd() = default;

    [[nodiscard]] virtual StreamMemory memory() = 0;

    /// That many more bytes of the rings are used for the first time. False fails the stream. This alone is
    /// called with the engine's lock held.
    [[nodiscard]] virtual bool take_memory(Bytes /*bytes*/) { return true; }

    /// Ring the doorbell of whoever waited on `receive.written`, or on `send.consumed`. Neither may block.
    /// A change of the header's flags or error ends both waits.
    virtual void wake_reader() = 0;
    virtual void wake_writer() = 0;
};

}  // namespace braid::transport
