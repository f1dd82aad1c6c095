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

private:
    std::filesystem::path path_;
    ipc::Descriptor lock_;
};

}  // namespace braid::runtime
