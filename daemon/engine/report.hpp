// The engine's state, as people are told of it. Under the engine's lock.
#pragma once

#include "daemon/engine/core.hpp"

namespace braid::engine {

HostStatus report_status(Core& core);

std::vector<std::string> find_warnings(const transport::Directory& directory,
                                       std::span<const PortStatus> ports, Instant now);

std::string describe_path(const PortState& port, const transport::Peer& peer, const transport::Link& link);

}  // namespace braid::engine
