#pragma once

#include <string_view>

#include "daemon/transport/directory.hpp"

namespace braid::transport {

struct HostLookup {
    const Peer* peer = nullptr;  ///< Empty, with no error, for this host.
    ipc::StreamError error = ipc::StreamError::none;
};

/// Finds the one reachable daemon that has this name, in any letter case, or this address.
HostLookup look_up(const Directory& directory, std::string_view host);

bool same_host_name(std::string_view a, std::string_view b);

}  // namespace braid::transport
