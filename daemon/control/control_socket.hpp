// The Unix socket under the control service. Braid makes the connections itself and hands them to gRPC,
// which neither reports a caller's credentials nor takes a path longer than a socket address.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <thread>
#include <vector>

#include "ipc/descriptor.hpp"

namespace braid::control {

/// Besides root and the daemon's own user, this group's members may change things.
inline constexpr const char* admin_group = "braid-admin";

enum class Role : std::uint8_t { reader, admin };

/// Accepts connections on a thread of its own, and judges each by its credentials.
class ControlListener {
public:
    /// Given a non-blocking socket.
    using OnConnection = std::function<void(ipc::Descriptor, Role)>;

    /// A reader's further connections are closed at once, so that no user can use up our descriptors.
    static constexpr std::size_t max_connections_per_reader = 64;

    /// Replaces a socket left in `run_dir`. Throws std::runtime_error.
    ControlListener(const std::filesystem::path& run_dir, OnConnection on_connection);
    ~ControlListener();

private:
    /// The inode tells whether the descriptor, which we no longer own, is still this connection.
    struct ReaderConnection {
        uid_t user;
        int descriptor;
        ino_t inode;
    };

    void accept_until_stopped();
    void hand_over(ipc::Descriptor connection);
    bool admit_reader(uid_t user, int descriptor);

    ipc::Descriptor directory_;
    ipc::Descriptor socket_;
    ipc::Descriptor stop_;
    OnConnection on_connection_;
    std::vector<ReaderConnection> readers_;  ///< Owned by the thread.
    std::thread thread_;
};

/// Returns a non-blocking socket, without waiting for the daemon. Throws std::runtime_error.
ipc::Descriptor connect_to_control(const std::filesystem::path& run_dir);

}  // namespace braid::control
