#pragma once

#include <cstddef>
#include <span>

#include "base/ids.hpp"
#include "base/rate.hpp"
#include "ipc/stream_layout.hpp"

namespace braid::engine {

/// A ring that is mapped twice in a row, so that any `size` bytes of it are contiguous.
struct RingMemory {
    std::byte* base = nullptr;
    Bytes size = 0;  ///< A power of two.
    Bytes page_size = 4 * kibibyte;
    Bytes shift = 0;  ///< Whole pages: see ipc::Window.

    [[nodiscard]] std::byte* at(std::uint64_t offset) const { return base + ((offset + shift) & (size - 1)); }
};

struct StreamMemory {
    ipc::StreamHeader* header = nullptr;
    RingMemory send;
    RingMemory receive;
};

enum class Ring : std::uint8_t { send, receive };

/// Why a ring wants more than the memory that it was admitted with. Each may dig deeper into its user's share
/// than the one before.
enum class Loan : std::uint8_t {
    spare,     ///< It may yet get busy.
    traffic,   ///< It is busy.
    hold,      ///< Its client wants the whole ring for good.
    progress,  ///< Its client waits for more bytes, or more room, in one piece.
};

/// Pages of a ring that hold no live byte.
struct UnusedPages {
    StreamHandle stream{};
    Ring ring{};
    std::span<std::byte> memory;
};

/// A client's end of a stream, as the daemon holds it. The memory stays mapped while this object lives.
/// Any thread may call it or drop the last reference, though never with a stream set held. That may be a
/// worker, so the destructor must not block.
class StreamEnd {
public:
    virtual ~StreamEnd() = default;

    [[nodiscard]] virtual StreamMemory memory() = 0;
    /// The client's label for what it speaks, which only the other client reads.
    [[nodiscard]] virtual std::uint64_t protocol() const { return 0; }

    /// Only these two are called with a stream set held. A loan of 0 bytes asks whether the share still
    /// has room for loans of that kind.
    [[nodiscard]] virtual bool borrow(Bytes bytes, Loan loan) = 0;
    virtual void repay(Bytes bytes) = 0;

    /// Must not block. Has the pages freed, and then StreamService::on_pages_freed() called.
    virtual void free_pages(const UnusedPages& pages) = 0;

    /// Ring the doorbell of whoever waited on `receive.written`, or on `send.consumed`. Neither may block.
    /// A change of the header's flags or error ends both waits.
    virtual void wake_reader() = 0;
    virtual void wake_writer() = 0;
};

}  // namespace braid::engine
