// Which worker ranges a host can run. The file and `braid cores` follow the same rules.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "sched/rules.hpp"

namespace braid::config {

/// What there is for workers to serve and to run on.
struct CoreRoom {
    std::size_t lanes = 0;  ///< Of the ports.
    std::size_t cpus = 0;
    bool cpus_listed = false;  ///< They are those of `cores.cpus`, not all that the process may use.
};

inline constexpr std::size_t max_core_count = 1024;

/// Why `min` workers cannot run, with the fix. Empty if they can.
std::optional<std::string> obstacle_to(std::size_t min, const CoreRoom& room);

/// Unless CPUs are set aside for the daemon, half of them stay with the applications.
std::size_t default_max(std::size_t min, const CoreRoom& room);

/// A bound given alone takes the other with it where they would cross. Throws BadValue.
sched::CoreRange with_bounds(sched::CoreRange range, std::optional<std::size_t> min,
                             std::optional<std::size_t> max, const CoreRoom& room);

}  // namespace braid::config
