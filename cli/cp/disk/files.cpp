#include "cli/cp/disk/files.hpp"

#include <fcntl.h>
#include <xxhash.h>

#include <memory>
#include <system_error>

namespace braid::cp {

FileError::FileError(const char* action, int code)
    : std::runtime_error(std::generic_category().message(code)), action_(action), code_(code) {}

std::string FileError::about(const std::string& path) const {
    return std::string("cannot ") + action_ + " \"" + path + "\": " + what();
}

int FolderCursor::folder_of(EntryId id) {
    const EntryId folder = manifest_[id].parent;
    if (folder == no_entry) return top_;
    const Entry& entry = manifest_[folder];
    if (entry.depth >= levels_.size() || levels_[entry.depth].folder != folder) {
        const int above = folder_of(folder);
        const int links = follows_top_ && entry.depth == 0 ? 0 : O_NOFOLLOW;
        ipc::Descriptor opened(::openat(above, entry.name.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC | links));
        if (!opened) throw FileError("open the folder of");
        levels_.resize(entry.depth);
        levels_.push_back({folder, std::move(opened)});
    }
    return levels_[entry.depth].descriptor.get();
}

void read_exactly(int file, Bytes offset, std::span<std::byte> bytes) {
    while (!bytes.empty()) {
        const ssize_t count = ::pread(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
        if (count == 0) throw FileError("read", "it has changed during the copy");
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) throw FileError("read");
        offset += count;
        bytes = bytes.subspan(count);
    }
}

std::vector<Digest> prefix_digests(int file, std::span<const Bytes> lengths) {
    const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
    if (!state) throw std::bad_alloc();
    XXH3_128bits_reset(state.get());
    std::vector<std::byte> block(max_piece_bytes);
    std::vector<Digest> digests;
    Bytes offset = 0;
    for (const Bytes length : lengths) {
        while (offset < length) {
            const std::span part = std::span(block).first(std::min<Bytes>(block.size(), length - offset));
            read_exactly(file, offset, part);
            XXH3_128bits_update(state.get(), part.data(), part.size());
            offset += part.size();
        }
        const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
        digests.push_back({hash.low64, hash.high64});
    }
    return digests;
}

}  // namespace braid::cp
