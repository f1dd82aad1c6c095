// How files travel in a stream: as pieces, each with a digest of its place and its bytes.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "cli/cp/protocol/manifest.hpp"

namespace braid::cp {

/// With its header. Enough to be worth a wake-up, and still in the cache between the hash and the copy.
inline constexpr std::size_t max_piece_bytes = 256 * kibibyte;

/// XXH3 of 128 bits. It finds damage, not forgery.
struct Digest {
    std::uint64_t low = 0;
    std::uint64_t high = 0;

    bool operator==(const Digest&) const = default;
};

struct Piece {
    EntryId file = 0;
    Bytes offset = 0;
    std::span<const std::byte> bytes;
    bool withdrawn = false;  ///< The sender cannot give the rest of this file.
};

/// Fills one buffer.
class PieceWriter {
public:
    explicit PieceWriter(std::span<std::byte> buffer) : buffer_(buffer) {}

    /// Where the next piece's bytes go. Empty once the buffer is full.
    [[nodiscard]] std::span<std::byte> room() const;
    /// The first `size` bytes of the room are that part of the file.
    void add(EntryId file, Bytes offset, std::size_t size) { seal(file, offset, size, false); }
    /// Needs some room too.
    void withdraw(EntryId file) { seal(file, 0, 0, true); }

    [[nodiscard]] std::size_t size() const { return used_; }

private:
    void seal(EntryId file, Bytes offset, std::size_t size, bool withdrawn);

    std::span<std::byte> buffer_;
    std::size_t used_ = 0;
};

/// Takes the first piece off a buffer. Nothing if that is not whole, or is damaged.
std::optional<Piece> take_piece(std::span<const std::byte>& buffer);

}  // namespace braid::cp
