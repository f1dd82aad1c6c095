#pragma once

#include <optional>

#include "base/time.hpp"

/// What the daemon tells systemd. Without one, nothing is sent.
namespace braid::runtime::service_manager {

/// Whether we were started by one that waits to hear from us.
[[nodiscard]] bool present();

/// Whether standard error leads to its journal.
[[nodiscard]] bool takes_log();

/// It ends a daemon that has not said it is alive for this long.
[[nodiscard]] std::optional<Duration> watchdog_timeout();

void say_ready();
void say_alive();
/// It then acts as if the time-out had passed.
void say_stuck();
void say_stopping();

}  // namespace braid::runtime::service_manager
