// The names that an operator gives for members, and those that members go by.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "daemon/manager/peers/peer_table.hpp"

namespace braid::membership {

/// For each name, that of the member or of this host which it fits best; itself if it fits none.
/// Throws Refusal if one fits several alike.
std::vector<std::string> members_meant(const std::vector<std::string>& names, std::set<std::string> members,
                                       const std::string& own_name);

/// A member that was met as "node7" and now goes by "node7.lab" would otherwise count as absent for
/// good, and so stand in the way of every new key.
void forget_short_name(std::set<std::string>& members, const engine::Peer& member,
                       const engine::PeerTable& peers);

}  // namespace braid::membership
