#include "cli/cp/protocol/pieces.hpp"

#include <xxhash.h>

#include <cassert>
#include <cstring>
#include <type_traits>

namespace braid::cp {
namespace {

/// In the hosts' byte order, which must be the same.
struct PieceHeader {
    Digest digest;  ///< Of the rest of the header, and the bytes.
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    std::uint32_t file = 0;
    std::uint32_t withdrawn = 0;
};
static_assert(sizeof(PieceHeader) == 40 && std::has_unique_object_representations_v<PieceHeader>);

Digest digest_of_piece(std::span<const std::byte> with_header) {
    const std::span covered = with_header.subspan(sizeof(Digest));
    const XXH128_hash_t hash = XXH3_128bits(covered.data(), covered.size());
    return {hash.low64, hash.high64};
}

}  // namespace

std::span<std::byte> PieceWriter::room() const {
    const std::size_t start = used_ + sizeof(PieceHeader);
    if (start >= buffer_.size()) return {};
    return buffer_.subspan(start, std::min(buffer_.size() - start, max_piece_bytes - sizeof(PieceHeader)));
}

void PieceWriter::seal(EntryId file, Bytes offset, std::size_t size, bool withdrawn) {
    assert(!room().empty() && size <= room().size());
    const std::span piece = buffer_.subspan(used_, sizeof(PieceHeader) + size);
    const PieceHeader header{.offset = offset, .size = size, .file = file, .withdrawn = withdrawn ? 1U : 0U};
    std::memcpy(piece.data(), &header, sizeof header);
    const Digest digest = digest_of_piece(piece);
    std::memcpy(piece.data(), &digest, sizeof digest);
    used_ += piece.size();
}

std::optional<Piece> take_piece(std::span<const std::byte>& buffer) {
    PieceHeader header;
    if (buffer.size() < sizeof header) return std::nullopt;
    std::memcpy(&header, buffer.data(), sizeof header);
    if (header.size > buffer.size() - sizeof header) return std::nullopt;
    const std::span piece = buffer.first(sizeof header + header.size);
    if (digest_of_piece(piece) != header.digest) return std::nullopt;
    buffer = buffer.subspan(piece.size());
    return Piece{header.file, header.offset, piece.subspan(sizeof header), header.withdrawn != 0};
}

}  // namespace braid::cp
