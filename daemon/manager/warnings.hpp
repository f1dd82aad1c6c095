#pragma once

#include "daemon/manager/peers/peer_table.hpp"
#include "daemon/manager/status.hpp"

namespace braid::engine {

/// What is wrong now, for status and the log. `ports` end with the loopback lane.
std::vector<std::string> find_warnings(const PeerTable& peers, std::span<const PortStatus> ports,
                                       Instant now);

std::string describe_path(const PortState& port, const Peer& peer, const Link& link);
std::vector<std::string> key_ids_of(const HandshakeFilter& filter);

}  // namespace braid::engine
