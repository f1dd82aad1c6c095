#pragma once

#include <filesystem>

#include "ipc/descriptor.hpp"

namespace braid::runtime {

/// Makes the directory for the daemon's sockets, and keeps other daemons out of it.
/// The lock ends with the process, however that ends. The directory stays, since containers have it mounted.
class RunDirectory {
public:
    /// Throws std::runtime_error.
    explicit RunDirectory(const std::filesystem::path& path);

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

    /// Makes the directory, its lock and its sockets again if they were removed or replaced, and logs that.
    /// To be called regularly. False once that has failed for good, and no new client can reach the daemon.
    [[nodiscard]] bool keep();

private:
    void make_and_lock();
    void restore();

    std::filesystem::path path_;
    ipc::Descriptor lock_;
    bool failed_before_ = false;
};

}  // namespace braid::runtime
