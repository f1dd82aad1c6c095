#include "daemon/runtime/service_manager.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

namespace braid::runtime::service_manager {

bool present() {
    return ::secure_getenv("NOTIFY_SOCKET") != nullptr;
}

bool takes_log() {
    // The variable is inherited, even by a program whose output has been sent elsewhere.
    const char* stream = ::secure_getenv("JOURNAL_STREAM");
    struct stat log{};
    return stream != nullptr && ::fstat(STDERR_FILENO, &log) == 0 &&
           fmt::format("{}:{}", log.st_dev, log.st_ino) == stream;
}

std::optional<Duration> watchdog_timeout() {
    std::uint64_t timeout_us = 0;
    if (::sd_watchdog_enabled(0, &timeout_us) <= 0) return std::nullopt;
    return std::chrono::microseconds{timeout_us};
}

void say_ready() {
    ::sd_notify(0, "READY=1");
}

void say_alive() {
    ::sd_notify(0, "WATCHDOG=1");
}

void say_stuck() {
    ::sd_notify(0, "WATCHDOG=trigger");
}

void say_stopping() {
    ::sd_notify(0, "STOPPING=1");
}

}  // namespace braid::runtime::service_manager
