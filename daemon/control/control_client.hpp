#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "daemon/engine/status.hpp"

namespace braid::control {

/// One connection to a daemon's control service. No call waits for more than a few seconds, and each
/// throws std::runtime_error with a message meant for the user.
class ControlClient {
public:
    explicit ControlClient(const std::filesystem::path& run_dir);
    ControlClient(const ControlClient&) = delete;
    ControlClient& operator=(const ControlClient&) = delete;
    ~ControlClient();

    engine::HostStatus status();

    /// False if there is no such port.
    bool set_drained(const std::string& device, bool drained);

private:
    struct Connection;
    std::unique_ptr<Connection> connection_;
};

}  // namespace braid::control
