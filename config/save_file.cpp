#include "config/save_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "ipc/descriptor.hpp"

namespace braid::config {
namespace {

std::error_code error_unless(bool succeeded) {
    return succeeded ? std::error_code{} : std::error_code{errno, std::generic_category()};
}

bool write_whole(int file, std::string_view text) {
    while (!text.empty()) {
        const ssize_t written = ::write(file, text.data(), text.size());
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) text.remove_prefix(static_cast<std::size_t>(written));
    }
    return true;
}

bool give_to_owner_of(const std::filesystem::path& folder, int file) {
    struct stat owner{};
    return ::geteuid() != 0 || (::stat(folder.c_str(), &owner) == 0 &&
                                (owner.st_uid == 0 || ::fchown(file, owner.st_uid, owner.st_gid) == 0));
}

}  // namespace

std::error_code save_file(const std::filesystem::path& file, std::string_view text,
                          const SaveOptions& options) {
    const std::filesystem::path folder = file.has_parent_path() ? file.parent_path() : ".";
    std::string draft = file.string() + ".XXXXXX";
    const ipc::Descriptor opened{::mkostemp(draft.data(), O_CLOEXEC)};
    if (!opened) return error_unless(false);
    // link() never replaces, on any file system.
    const std::error_code error =
        error_unless(::fchmod(opened.get(), options.mode) == 0 && write_whole(opened.get(), text) &&
                     (!options.for_folders_owner || give_to_owner_of(folder, opened.get())) &&
                     ::fsync(opened.get()) == 0 &&
                     (options.replace ? ::rename : ::link)(draft.c_str(), file.c_str()) == 0);
    ::unlink(draft.c_str());
    return error ? error : sync_folder(folder);
}

std::error_code sync_folder(const std::filesystem::path& folder) {
    const ipc::Descriptor opened{::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    // EINVAL: this file system has no such step.
    return error_unless(opened && (::fsync(opened.get()) == 0 || errno == EINVAL));
}

}  // namespace braid::config
