#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string_view>

namespace braid::config {

struct SaveOptions {
    mode_t mode = 0644;
    bool replace = true;  ///< Otherwise a file that exists gives std::errc::file_exists.
    /// If root saves it, it goes to the folder's owner, who could not otherwise read a private file.
    bool for_folders_owner = false;
};

/// Whole or not at all, and on the disk when this returns without an error. The folder must exist.
[[nodiscard]] std::error_code save_file(const std::filesystem::path& file, std::string_view text,
                                        const SaveOptions& options);

/// Likewise, for a file that exists. It keeps its owner, mode and access control list, and a symbolic link to
/// it stays one.
[[nodiscard]] std::error_code rewrite_file(const std::filesystem::path& file, std::string_view text);

/// Puts the folder's entries on the disk.
[[nodiscard]] std::error_code sync_folder(const std::filesystem::path& folder);

}  // namespace braid::config
