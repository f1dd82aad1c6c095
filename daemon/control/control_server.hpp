#pragma once

#include <filesystem>
#include <memory>

#include "daemon/control/operations.hpp"

namespace braid::control {

/// Serves control.proto on Unix sockets in `run_dir`, from threads of its own, for as long as it lives.
class ControlServer {
public:
    /// The caller must hold the lock on `run_dir`, since sockets found there are replaced.
    /// `operations` and `cluster` must outlive the server. Throws std::runtime_error.
    ControlServer(const std::filesystem::path& run_dir, Operations& operations, ClusterOperations& cluster);
    ControlServer(const ControlServer&) = delete;
    ControlServer& operator=(const ControlServer&) = delete;
    ~ControlServer();

private:
    class Implementation;
    std::unique_ptr<Implementation> implementation_;
};

}  // namespace braid::control
