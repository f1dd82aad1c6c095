#include "daemon/manager/membership/member_names.hpp"

#include <fmt/ranges.h>

#include "base/host_name.hpp"
#include "daemon/manager/membership/refusal.hpp"

namespace braid::membership {
namespace {

std::string member_meant(const std::string& name, const std::set<std::string>& members) {
    NameFit best = NameFit::none;
    std::vector<std::string> fitting;
    for (const std::string& member : members) {
        const NameFit fit = name_fit(name, member);
        if (fit == NameFit::none || fit < best) continue;
        if (std::exchange(best, fit) < fit) fitting.clear();
        fitting.push_back(member);
    }
    if (fitting.size() > 1 && best != NameFit::exact)
        throw Refusal{fmt::format("{} may be {}: give the whole name", name, fmt::join(fitting, " or "))};
    return fitting.empty() ? name : fitting.front();
}

}  // namespace

std::vector<std::string> members_meant(const std::vector<std::string>& names, std::set<std::string> members,
                                       const std::string& own_name) {
    members.insert(own_name);
    std::vector<std::string> meant;
    meant.reserve(names.size());
    for (const std::string& name : names) meant.push_back(member_meant(name, members));
    return meant;
}

void forget_short_name(std::set<std::string>& members, const engine::Peer& member,
                       const engine::PeerTable& peers) {
    const std::string short_name = member.name.substr(0, member.name.find('.'));
    const auto is_another_host = [&](const std::shared_ptr<engine::Peer>& peer) {
        const auto shared = [&](const wire::LaneDescription& lane) {
            return member.has_address(lane.address);
        };
        return peer->name == short_name && std::ranges::none_of(peer->lanes, shared);
    };
    if (short_name != member.name && std::ranges::none_of(peers.peers(), is_another_host))
        members.erase(short_name);
}

}  // namespace braid::membership
