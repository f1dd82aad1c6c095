#pragma once

#include <optional>

#include "cli/cp/disk/files.hpp"

namespace braid::cp {

/// A file that is being received, under its partial name. It is locked against other copies into the same
/// folder, and stays behind when this is destroyed. Failures throw FileError.
class PartialFile {
public:
    /// Opens what an earlier copy has left of the file `name`, or else makes it empty. Nothing while another
    /// copy is writing it.
    static std::optional<PartialFile> open(int folder, const std::string& name);

    [[nodiscard]] Bytes size() const { return size_; }
    [[nodiscard]] Digest digest() const;

    /// `offset` is at most its size. At zero, it begins afresh.
    void write(Bytes offset, std::span<const std::byte> bytes);
    /// Gives it the entry's mode, time and name.
    void complete(int folder, const Entry& entry);
    void remove(int folder) const;

private:
    PartialFile(ipc::Descriptor file, std::string name, const struct stat& status)
        : file_(std::move(file)), name_(std::move(name)), inode_(status.st_ino), size_(status.st_size) {}

    [[nodiscard]] bool has_its_name(int folder) const;

    ipc::Descriptor file_;
    std::string name_;
    ino_t inode_;
    Bytes size_;
};

/// Renames within `folder`, over a file, a link or an empty folder.
void replace(int folder, const std::string& partial, const std::string& name);

}  // namespace braid::cp
