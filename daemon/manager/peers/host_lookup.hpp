#pragma once

#include <string_view>

#include "daemon/manager/peers/peer_table.hpp"

namespace braid::engine {

struct HostLookup {
    const Peer* peer = nullptr;  ///< Empty, with no error, for this host.
    ipc::StreamError error = ipc::StreamError::none;
};

/// Finds the one reachable daemon that has this name, in any letter case, or this address.
HostLookup look_up(const PeerTable& peers, std::string_view host);

bool same_host_name(std::string_view a, std::string_view b);

}  // namespace braid::engine
