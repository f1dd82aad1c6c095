#include "config/save_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <linux/limits.h>

#include <cerrno>
#include <cstdio>
#include <functional>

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

/// Where `model` lacks it, `file` must too: it may have inherited one from its folder.
bool copy_attribute(const char* name, const std::filesystem::path& model, int file) {
    std::string value(XATTR_SIZE_MAX, '\0');
    const ssize_t size = ::getxattr(model.c_str(), name, value.data(), value.size());
    if (size >= 0) return ::fsetxattr(file, name, value.data(), static_cast<std::size_t>(size), 0) == 0;
    return ::fremovexattr(file, name) == 0 || errno == ENODATA || errno == ENOTSUP;
}

bool copy_rights(const std::filesystem::path& model, int file) {
    struct stat facts{};
    // Where the policy forbids this, the folder's label serves.
    copy_attribute("security.selinux", model, file);
    return ::stat(model.c_str(), &facts) == 0 && ::fchown(file, facts.st_uid, facts.st_gid) == 0 &&
           copy_attribute("system.posix_acl_access", model, file) &&
           ::fchmod(file, facts.st_mode & ALLPERMS) == 0;
}

std::filesystem::path folder_of(const std::filesystem::path& file) {
    return file.has_parent_path() ? file.parent_path() : ".";
}

/// `set_rights` is given the open draft, and sets errno if it fails.
std::error_code put_in_place(const std::filesystem::path& file, std::string_view text, bool replace,
                             const std::function<bool(int)>& set_rights) {
    std::string draft = file.string() + ".XXXXXX";
    const ipc::Descriptor opened{::mkostemp(draft.data(), O_CLOEXEC)};
    if (!opened) return error_unless(false);
    // link() never replaces, on any file system.
    const std::error_code error = error_unless(
        write_whole(opened.get(), text) && set_rights(opened.get()) && ::fsync(opened.get()) == 0 &&
        (replace ? ::rename : ::link)(draft.c_str(), file.c_str()) == 0);
    ::unlink(draft.c_str());
    return error ? error : sync_folder(folder_of(file));
}

}  // namespace

std::error_code save_file(const std::filesystem::path& file, std::string_view text,
                          const SaveOptions& options) {
    return put_in_place(file, text, options.replace, [&](int draft) {
        return ::fchmod(draft, options.mode) == 0 &&
               (!options.for_folders_owner || give_to_owner_of(folder_of(file), draft));
    });
}

std::error_code rewrite_file(const std::filesystem::path& file, std::string_view text) {
    std::error_code error;
    const std::filesystem::path target = std::filesystem::canonical(file, error);
    if (error) return error;
    return put_in_place(target, text, true, [&](int draft) { return copy_rights(target, draft); });
}

std::error_code sync_folder(const std::filesystem::path& folder) {
    const ipc::Descriptor opened{::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    // EINVAL: this file system has no such step.
    return error_unless(opened && (::fsync(opened.get()) == 0 || errno == EINVAL));
}

}  // namespace braid::config
