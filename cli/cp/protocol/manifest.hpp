#pragma once

#include <cstdint>
#include <ctime>
#include <string>
#include <string_view>
#include <vector>

#include "base/rate.hpp"
#include "cli/cp/protocol/encoding.hpp"

namespace braid::cp {

/// An entry's place in its manifest.
using EntryId = std::uint32_t;
inline constexpr EntryId no_entry = UINT32_MAX;

/// Both ends hold a descriptor for each level.
inline constexpr std::uint32_t max_depth = 512;

enum class Kind : std::uint8_t { file, folder, link };

struct Entry {
    Kind kind = Kind::file;
    std::uint32_t depth = 0;  ///< Zero directly in DIR.
    std::string name;
    std::uint32_t mode = 0;
    timespec modified{};
    Bytes size = 0;             ///< Of a file.
    std::string target;         ///< Of a link. It is never followed, so it may be anything.
    EntryId parent = no_entry;  ///< The manifest sets it.
};

/// What is to be copied, with each folder followed by its contents. It holds no paths, only single names
/// within an earlier folder, so no entry can name anything outside the top.
class Manifest {
public:
    /// Throws ProtocolError if the entry does not fit that description.
    void add(Entry entry);
    /// Adds those in the body of one `entries` frame.
    void add_encoded(std::string_view body);

    [[nodiscard]] std::string to_frames() const;

    [[nodiscard]] EntryId size() const { return static_cast<EntryId>(entries_.size()); }
    [[nodiscard]] const Entry& operator[](EntryId id) const { return entries_[id]; }
    [[nodiscard]] bool has_file(std::uint64_t id) const {
        return id < entries_.size() && entries_[id].kind == Kind::file;
    }
    /// For messages only. `top` is the folder that holds the entries of depth 0.
    [[nodiscard]] std::string path_of(EntryId id, std::string_view top) const;

private:
    std::vector<Entry> entries_;
    std::vector<EntryId> open_folders_;  ///< Those that the next entry may lie in, by depth.
};

/// The name under which an entry is made, in its own folder, until it is whole. Its length is fixed.
std::string partial_name(std::string_view name);
bool is_partial_name(std::string_view name);

}  // namespace braid::cp
