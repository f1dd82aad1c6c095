#include "daemon/ports/l2/joined_groups.hpp"

#include <algorithm>
#include <iterator>

namespace braid::ports {

void JoinedGroups::set(std::size_t lane, std::span<const Ipv4Address> groups) {
    const auto bit = static_cast<LaneBits>(1U << lane);
    std::vector<Ipv4Address>& held = groups_.at(lane);
    for (const Ipv4Address group : held) {
        if (std::ranges::find(groups, group) == groups.end())
            lanes_[group.value - first_group.value].fetch_and(static_cast<LaneBits>(~bit));
    }
    held.clear();
    std::ranges::copy_if(groups, std::back_inserter(held), in_range);
    for (const Ipv4Address group : held) lanes_[group.value - first_group.value].fetch_or(bit);
}

}  // namespace braid::ports
