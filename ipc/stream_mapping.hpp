#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ipc/messages.hpp"
#include "ipc/stream_layout.hpp"

namespace braid::ipc {

/// The largest page size in use, so that the layout is the same on every machine.
inline constexpr std::uint32_t header_bytes = 64 * 1024;
inline constexpr std::uint32_t min_ring_bytes = header_bytes;
inline constexpr std::uint32_t default_ring_bytes = 4 * 1024 * 1024;
inline constexpr std::uint32_t max_ring_bytes = 64 * 1024 * 1024;

constexpr bool is_ring_size(std::uint32_t bytes) {
    return std::has_single_bit(bytes) && bytes >= min_ring_bytes && bytes <= max_ring_bytes;
}

/// A stream's file holds its header, its send ring and its receive ring, in that order.
constexpr std::size_t stream_file_bytes(RingSizes rings) {
    return std::size_t{header_bytes} + rings.send + rings.receive;
}

/// A stream's file in memory, with each ring twice in a row. A forked child does not inherit it.
class StreamMapping {
public:
    /// Throws Failure.
    StreamMapping(int file, RingSizes rings);
    StreamMapping(const StreamMapping&) = delete;
    StreamMapping& operator=(const StreamMapping&) = delete;
    ~StreamMapping();

    [[nodiscard]] RingSizes rings() const { return rings_; }
    [[nodiscard]] std::span<std::byte> whole() const { return {base_, span_bytes()}; }
    [[nodiscard]] StreamHeader& header() const { return *reinterpret_cast<StreamHeader*>(base_); }
    [[nodiscard]] std::byte* send_ring() const { return base_ + header_bytes; }
    [[nodiscard]] std::byte* receive_ring() const { return send_ring() + 2 * std::size_t{rings_.send}; }

    /// For a forked child, where the addresses may by now hold something else.
    void abandon() { base_ = nullptr; }

private:
    [[nodiscard]] std::size_t span_bytes() const;

    RingSizes rings_;
    std::byte* base_ = nullptr;
};

}  // namespace braid::ipc
