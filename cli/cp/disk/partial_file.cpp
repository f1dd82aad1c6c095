#include "cli/cp/disk/partial_file.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <array>
#include <cassert>
#include <cstdio>

namespace braid::cp {
namespace {

constexpr int partial_flags = O_RDWR | O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;

/// Anything else under that name would lead the bytes elsewhere, or show them to another user.
bool is_own_plain_file(const struct stat& status) {
    return S_ISREG(status.st_mode) && status.st_nlink == 1 && status.st_uid == ::geteuid();
}

/// Empty if another copy has just renamed or made it.
ipc::Descriptor open_leftover(int folder, const std::string& name) {
    struct stat status{};
    if (::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return {};
    if (is_own_plain_file(status)) {
        ipc::Descriptor file(::openat(folder, name.c_str(), partial_flags));
        if (!file && errno == ENOENT) return {};
        if (file && ::fstat(file.get(), &status) == 0 && is_own_plain_file(status)) return file;
        if (status.st_nlink == 0) return {};
    }
    if (::unlinkat(folder, name.c_str(), 0) != 0 && errno != ENOENT) throw FileError("write");
    ipc::Descriptor file(::openat(folder, name.c_str(), partial_flags | O_CREAT | O_EXCL, 0600));
    if (!file && errno != EEXIST) throw FileError("write");
    return file;
}

}  // namespace

std::optional<PartialFile> PartialFile::open(int folder, const std::string& name) {
    std::string partial = partial_name(name);
    ipc::Descriptor file(::openat(folder, partial.c_str(), partial_flags | O_CREAT | O_EXCL, 0600));
    if (!file && errno != EEXIST) throw FileError("write");
    if (!file) file = open_leftover(folder, partial);
    // A file system without locks is no reason to fail.
    if (!file || (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)) return std::nullopt;

    struct stat status{};
    if (::fstat(file.get(), &status) != 0) throw FileError("write");
    PartialFile opened(std::move(file), std::move(partial), status);
    // The lock's last holder may have completed it since the open.
    if (!opened.has_its_name(folder)) return std::nullopt;
    return opened;
}

bool PartialFile::has_its_name(int folder) const {
    struct stat status{};
    return ::fstatat(folder, name_.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_ino == inode_;
}

Digest PartialFile::digest() const {
    return prefix_digests(file_.get(), std::array{size_}).front();
}

void PartialFile::write(Bytes offset, std::span<const std::byte> bytes) {
    assert(offset <= size_);
    if (offset == 0 && std::exchange(size_, 0) > 0 && ::ftruncate(file_.get(), 0) != 0)
        throw FileError("write");
    while (!bytes.empty()) {
        const ssize_t count = ::pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) throw FileError("write");
        offset += count;
        bytes = bytes.subspan(count);
        size_ = std::max(size_, offset);
    }
}

void PartialFile::complete(int folder, const Entry& entry) {
    // NFS reports a failed write only at a close. This one keeps the lock.
    if (::close(::dup(file_.get())) != 0) throw FileError("write");
    const std::array times{timespec{.tv_nsec = UTIME_OMIT}, entry.modified};
    if (::futimens(file_.get(), times.data()) != 0) throw FileError("set the time of");
    if (::fchmod(file_.get(), entry.mode) != 0) throw FileError("set the mode of");
    if (!has_its_name(folder)) throw FileError("write", "another program has removed its partial file");
    replace(folder, name_, entry.name);
}

void PartialFile::remove(int folder) const {
    if (has_its_name(folder)) ::unlinkat(folder, name_.c_str(), 0);
}

void replace(int folder, const std::string& partial, const std::string& name) {
    const auto renamed = [&] { return ::renameat(folder, partial.c_str(), folder, name.c_str()) == 0; };
    if (renamed()) return;
    if (errno != EISDIR || ::unlinkat(folder, name.c_str(), AT_REMOVEDIR) != 0 || !renamed()) {
        throw FileError("replace");
    }
}

}  // namespace braid::cp
