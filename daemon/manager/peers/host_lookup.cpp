#include "daemon/manager/peers/host_lookup.hpp"

namespace braid::engine {

bool same_host_name(std::string_view a, std::string_view b) {
    return std::ranges::equal(a, b, {}, wire::to_lower_case, wire::to_lower_case);
}

HostLookup look_up(const PeerTable& peers, std::string_view host) {
    const std::optional<Ipv4Address> address = Ipv4Address::parse(host);
    const bool ours =
        address && (address->value >> 24 == 127 ||
                    std::ranges::count(peers.lanes(), *address, &wire::LaneDescription::address) > 0);
    if (ours || same_host_name(host, peers.name()) || same_host_name(host, "localhost")) return {};

    const auto named = [&](const std::string& name) { return same_host_name(host, name); };
    HostLookup found{.error = std::ranges::any_of(peers.departed(), named, &PeerTable::Departure::name)
                                  ? ipc::StreamError::host_unreachable
                                  : ipc::StreamError::unknown_host};
    for (const auto& [daemon, entry] : peers.entries()) {
        const Peer* peer = (entry.established ? entry.established : entry.candidate).get();
        if (!peer || !(named(peer->name) || (address && peer->has_address(*address)))) continue;
        if (peer->reachable()) {
            if (found.peer) return {.error = ipc::StreamError::ambiguous_host};
            found = {.peer = peer};
        } else if (!found.peer) {
            found.error =
                peer->compatible ? ipc::StreamError::host_unreachable : ipc::StreamError::version_mismatch;
        }
    }
    if (found.peer) return found;
    for (const auto& [name, stranger] : peers.filter().strangers()) {
        if (named(name) || address == stranger.address) found.error = ipc::StreamError::key_mismatch;
    }
    return found;
}

}  // namespace braid::engine
