#include "daemon/ports/kernel/kernel_groups.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>

namespace braid::ports {

void KernelGroups::set(std::span<const Ipv4Address> groups) {
    wanted_.assign(groups.begin(), groups.end());
    update();
}

void KernelGroups::follow(std::optional<int> interface_index) {
    if (interface_index == interface_index_) return;
    holders_.clear();
    interface_index_ = interface_index;
    update();
}

void KernelGroups::update() {
    if (!interface_index_) return;
    for (Holder& holder : holders_) {
        std::erase_if(holder.groups, [&](Ipv4Address group) {
            return std::ranges::count(wanted_, group) == 0 && change(holder, IP_DROP_MEMBERSHIP, group);
        });
    }
    for (const Ipv4Address group : wanted_) {
        const auto holds = [&](const Holder& holder) { return std::ranges::count(holder.groups, group) > 0; };
        if (std::ranges::none_of(holders_, holds)) join(group);
    }
    std::erase_if(holders_, [](const Holder& holder) { return holder.groups.empty(); });
}

void KernelGroups::join(Ipv4Address group) {
    const auto joins = [&](Holder& holder) {
        if (!change(holder, IP_ADD_MEMBERSHIP, group)) return false;
        holder.groups.push_back(group);
        return true;
    };
    for (Holder& holder : holders_) {
        if (joins(holder)) return;
    }
    Holder fresh{.socket = ipc::Descriptor{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)}};
    if (joins(fresh)) holders_.push_back(std::move(fresh));
}

bool KernelGroups::change(const Holder& holder, int option, Ipv4Address group) const {
    const ip_mreqn request{.imr_multiaddr = {htonl(group.value)}, .imr_ifindex = *interface_index_};
    return ::setsockopt(holder.socket.get(), IPPROTO_IP, option, &request, sizeof request) == 0;
}

}  // namespace braid::ports
