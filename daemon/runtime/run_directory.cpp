#include "daemon/runtime/run_directory.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <tuple>

namespace braid::runtime {
namespace {

[[noreturn]] void refuse(const std::filesystem::path& path, std::error_code error) {
    throw std::runtime_error{
        fmt::format("cannot use run_dir {}: {}: name a directory that this user may write to", path.string(),
                    error.message())};
}

/// A run by hand as root must not leave a lock that the service's own user cannot open.
void give_to_owner_of(const std::filesystem::path& directory, int lock) {
    struct stat owner{};
    if (::stat(directory.c_str(), &owner) == 0) std::ignore = ::fchown(lock, owner.st_uid, owner.st_gid);
}

}  // namespace

RunDirectory::RunDirectory(const std::filesystem::path& path) : path_(path) {
    std::error_code error;
    std::filesystem::create_directories(path, error);
    if (error) refuse(path, error);

    // A file that only we can open: any user could lock the directory itself, and keep the daemon out.
    // It is never removed, since two daemons could then hold locks on two files of that name.
    const std::filesystem::path file = path / "lock";
    lock_.reset(::open(file.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (lock_) {
        give_to_owner_of(path, lock_.get());
    } else if (errno == EEXIST) {
        lock_.reset(::open(file.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
    }
    if (lock_ && ::flock(lock_.get(), LOCK_EX | LOCK_NB) == 0) return;
    if (errno != EWOULDBLOCK) refuse(path, {errno, std::generic_category()});
    throw std::runtime_error{fmt::format(
        "another braidd is running in {}: stop it, or give this one its own run_dir", path.string())};
}

}  // namespace braid::runtime
