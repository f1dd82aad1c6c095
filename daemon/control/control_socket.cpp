#include "daemon/control/control_socket.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <stdexcept>
#include <system_error>

namespace braid::control {
namespace {

constexpr const char* socket_name = "control.sock";

ipc::Descriptor open_directory(const std::filesystem::path& path) {
    return ipc::Descriptor{::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
}

ipc::Descriptor open_socket() {
    return ipc::Descriptor{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
}

/// A path too long for a socket address is reached through the open directory.
sockaddr_un socket_address(const std::filesystem::path& run_dir, const ipc::Descriptor& directory) {
    sockaddr_un address{.sun_family = AF_UNIX};
    std::string path = run_dir / socket_name;
    if (path.size() >= sizeof address.sun_path) {
        path = fmt::format("/proc/self/fd/{}/{}", directory.get(), socket_name);
    }
    path.copy(address.sun_path, path.size());
    return address;
}

/// Looked up for each connection, so that the group can be made while the daemon runs.
std::optional<gid_t> find_admin_group() {
    std::vector<char> strings(4096);
    group entry{};
    group* found = nullptr;
    while (::getgrnam_r(admin_group, &entry, strings.data(), strings.size(), &found) == ERANGE) {
        strings.resize(strings.size() * 2);
    }
    return found != nullptr ? std::optional{entry.gr_gid} : std::nullopt;
}

std::vector<gid_t> supplementary_groups(int connection) {
    socklen_t bytes = 0;
    ::getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, nullptr, &bytes);
    std::vector<gid_t> groups(bytes / sizeof(gid_t));
    if (::getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &bytes) != 0) groups.clear();
    return groups;
}

Role role_of(const ucred& caller, int connection) {
    if (caller.uid == 0 || caller.uid == ::geteuid()) return Role::admin;
    const auto admins = find_admin_group();
    if (!admins) return Role::reader;
    const bool member =
        caller.gid == *admins || std::ranges::count(supplementary_groups(connection), *admins) > 0;
    return member ? Role::admin : Role::reader;
}

ino_t inode_of(int descriptor) {
    struct stat file{};
    return ::fstat(descriptor, &file) == 0 && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

std::string explain_failed_connect(const std::filesystem::path& run_dir, int error) {
    switch (error) {
        case ENOENT:
        case ENOTDIR:
        case ECONNREFUSED:
            return fmt::format(
                "no daemon is running in {}: start braidd, or set BRAID_RUN_DIR to its run_dir",
                run_dir.string());
        case EACCES:
            return fmt::format("this user may not reach the daemon in {}: check that folder's permissions",
                               run_dir.string());
        case EAGAIN:
            return fmt::format("the daemon in {} is not accepting connections: see whether braidd is stopped",
                               run_dir.string());
        default:
            return fmt::format("cannot connect to {}: {}", (run_dir / socket_name).string(),
                               std::generic_category().message(error));
    }
}

}  // namespace

ControlListener::ControlListener(const std::filesystem::path& run_dir, OnConnection on_connection)
    : on_connection_(std::move(on_connection)) {
    const auto require = [&](bool succeeded) {
        if (succeeded) return;
        const int error = errno;
        throw std::system_error(
            error, std::generic_category(),
            fmt::format("cannot make the control socket {}", (run_dir / socket_name).string()));
    };
    directory_ = open_directory(run_dir);
    require(bool{directory_});
    socket_ = open_socket();
    require(bool{socket_});
    stop_.reset(::eventfd(0, EFD_CLOEXEC));
    require(bool{stop_});

    const sockaddr_un address = socket_address(run_dir, directory_);
    require(::unlinkat(directory_.get(), socket_name, 0) == 0 || errno == ENOENT);
    require(::bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    require(::fchmodat(directory_.get(), socket_name, 0666, 0) == 0);
    require(::listen(socket_.get(), SOMAXCONN) == 0);

    thread_ = std::thread([this] { accept_until_stopped(); });
}

ControlListener::~ControlListener() {
    ::unlinkat(directory_.get(), socket_name, 0);
    ::eventfd_write(stop_.get(), 1);
    thread_.join();
}

void ControlListener::accept_until_stopped() {
    ::pthread_setname_np(::pthread_self(), "braid-control");
    std::array watched{pollfd{.fd = stop_.get(), .events = POLLIN},
                       pollfd{.fd = socket_.get(), .events = POLLIN}};
    auto& stop = watched.front();
    while (stop.revents == 0) {
        ipc::Descriptor connection{::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
        if (connection) {
            hand_over(std::move(connection));
        } else if (errno != EAGAIN) {
            // Out of descriptors or memory. The socket stays readable, so pause rather than spin.
            constexpr int pause_ms = 100;
            ::poll(&stop, 1, pause_ms);
        }
        ::poll(watched.data(), watched.size(), -1);
    }
}

void ControlListener::hand_over(ipc::Descriptor connection) {
    ucred caller{};
    socklen_t size = sizeof caller;
    if (::getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &caller, &size) != 0) return;
    const Role role = role_of(caller, connection.get());
    if (role == Role::admin || admit_reader(caller.uid, connection.get())) {
        on_connection_(std::move(connection), role);
    }
}

bool ControlListener::admit_reader(uid_t user, int descriptor) {
    std::erase_if(readers_, [](const auto& reader) { return inode_of(reader.descriptor) != reader.inode; });
    const auto open = std::ranges::count(readers_, user, &ReaderConnection::user);
    if (std::cmp_greater_equal(open, max_connections_per_reader)) return false;
    readers_.push_back({.user = user, .descriptor = descriptor, .inode = inode_of(descriptor)});
    return true;
}

ipc::Descriptor connect_to_control(const std::filesystem::path& run_dir) {
    const auto require = [&](bool succeeded) {
        if (!succeeded) throw std::runtime_error(explain_failed_connect(run_dir, errno));
    };
    const ipc::Descriptor directory = open_directory(run_dir);
    require(bool{directory});
    ipc::Descriptor connection = open_socket();
    require(bool{connection});
    const sockaddr_un address = socket_address(run_dir, directory);
    require(::connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    return connection;
}

}  // namespace braid::control
