#pragma once

#include "cli/cp/reports.hpp"
#include "cli/cp/source.hpp"

namespace braid::cp {

/// Reads into buffers each file that some receiver needs: once, from the first byte that one of them lacks.
/// A receiver's partial file counts only if its digest is that of the source's first bytes.
class Packer {
public:
    /// `needs` are those of all receivers together. `complain` hears of each file that is withdrawn.
    Packer(const Source& source, std::vector<Need> needs, Complain complain);

    struct Packed {
        std::size_t size = 0;  ///< Of the buffer. Zero once all has been packed.
        Bytes payload = 0;
        std::size_t files = 0;  ///< That end in it.
    };
    /// `stop` ends the check of a long partial file, by an exception.
    Packed fill(std::span<std::byte> buffer, const std::stop_token& stop = {});

    /// Of the whole transfer. It grows when a partial file turns out wrong.
    [[nodiscard]] Bytes total_payload() const { return total_payload_; }
    [[nodiscard]] std::size_t total_files() const { return total_files_; }

private:
    /// Those for the file whose turn it is, by what they hold.
    [[nodiscard]] std::span<const Need> current_needs() const;
    void open_file(EntryId id, const std::stop_token& stop);
    /// Returns its size.
    std::size_t pack_piece(EntryId id, PieceWriter& writer);

    const Source& source_;
    FolderCursor cursor_;
    std::vector<Need> needs_;
    Complain complain_;
    Bytes total_payload_ = 0;
    std::size_t total_files_ = 0;

    std::size_t next_need_ = 0;
    ipc::Descriptor file_;
    Bytes offset_ = 0;
};

}  // namespace braid::cp
