#pragma once

#include <cstddef>
#include <optional>

#include "daemon/ports/kernel/interface.hpp"

namespace braid::ports {

struct QueueCounts {
    std::size_t receive = 1;
    std::size_t transmit = 1;

    bool operator==(const QueueCounts&) const = default;
};

/// As sysfs lists them, for drivers such as Aquantia's, which have several and do not tell ethtool. Empty if
/// the interface of that name there is not this one: sysfs may show another network namespace.
std::optional<QueueCounts> listed_queues(const char* name, const Interface& interface,
                                         const char* folder = "/sys/class/net");

}  // namespace braid::ports
