#pragma once

#include <strings.h>

#include <algorithm>
#include <braid/braid.hpp>
#include <span>
#include <string>

namespace braid::aids {

/// What to publish beside a host's name. Empty if it has no port.
inline std::string first_address(const braid_host& host) {
    return host.address_count > 0 ? host.addresses[0] : "";
}

/// The name, unless from `here` it could lead to another host. Machines cloned from one image often share
/// theirs.
inline std::string host_to_dial(const braid_host& here, const std::string& name, const std::string& address) {
    if (address.empty()) return name;
    const auto is_named = [&](const char* other) { return ::strcasecmp(other, name.c_str()) == 0; };
    if (is_named(here.name) || is_named("localhost")) {
        const bool is_here = std::ranges::count(std::span(here.addresses, here.address_count), address) > 0;
        return is_here ? name : address;
    }
    const auto namesakes =
        std::ranges::count_if(std::span(here.peers, here.peer_count), is_named, &braid_host::name);
    return namesakes > 1 ? address : name;
}

}  // namespace braid::aids
