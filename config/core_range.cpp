#include "config/core_range.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "config/values.hpp"

namespace braid::config {
namespace {

void check_count(std::string_view key, std::optional<std::size_t> count) {
    if (count && (*count < 1 || *count > max_core_count)) {
        throw BadValue{fmt::format("{}: {} is not from 1 to {}", key, *count, max_core_count)};
    }
}

}  // namespace

std::optional<std::string> obstacle_to(std::size_t min, const CoreRoom& room) {
    const std::size_t lanes = room.lanes + 1;
    if (min <= std::min(lanes, room.cpus)) return std::nullopt;
    if (lanes <= room.cpus) {
        return fmt::format(
            "{} is above the number of lanes (the ports', and one for streams within this host): "
            "use at most {}",
            min, lanes);
    }
    return fmt::format("{} is above the number of CPUs {}: use at most {}", min,
                       room.cpus_listed ? "in cores.cpus" : "that this process may use", room.cpus);
}

std::size_t default_max(std::size_t min, const CoreRoom& room) {
    return std::max(min, room.cpus_listed ? room.cpus : std::min(room.cpus / 2, room.lanes));
}

sched::CoreRange with_bounds(sched::CoreRange range, std::optional<std::size_t> min,
                             std::optional<std::size_t> max, const CoreRoom& room) {
    check_count("cores.min", min);
    check_count("cores.max", max);
    if (min && max && *min > *max) {
        throw BadValue{fmt::format("cores.min: {} is above cores.max, which is {}", *min, *max)};
    }
    if (min) range = {*min, std::max(*min, range.max)};
    if (max) range = {std::min(range.min, *max), *max};
    if (const auto obstacle = obstacle_to(range.min, room)) throw BadValue{"cores.min: " + *obstacle};
    return range;
}

}  // namespace braid::config
