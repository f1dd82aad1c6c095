#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/time.hpp"
#include "daemon/ports/kernel/interface.hpp"

namespace braid::ports {

/// Follows an interface on a thread of its own, so that a worker never asks the kernel about it. An answer
/// waits for the lock on all network configuration, which a NIC's reset holds for seconds, and for the NIC.
class InterfaceMonitor {
public:
    /// With an `interval`, it also asks that often, for what the kernel does not announce.
    /// Throws std::runtime_error.
    explicit InterfaceMonitor(std::string name, std::optional<Duration> interval = std::nullopt);

    /// The latest answer. Empty while there is no such interface. Any thread may call it.
    [[nodiscard]] std::optional<Interface> current() const;

private:
    void run(const std::stop_token& stop, std::optional<Duration> interval);

    InterfaceWatch watch_;  ///< The thread's.
    ipc::Descriptor stop_event_;
    mutable std::mutex mutex_;  ///< Held only to copy `interface_`.
    std::optional<Interface> interface_;
    std::jthread thread_;
};

}  // namespace braid::ports
