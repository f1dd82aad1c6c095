#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "daemon/manager/peers/key_exchange.hpp"
#include "daemon/transport/path.hpp"

namespace braid::engine {

/// Such a lane has no port, and only keeps the numbers of those after it.
inline bool is_vacant(const wire::LaneDescription& lane) {
    return lane.mtu == 0;
}

inline bool has_port(std::span<const wire::LaneDescription> lanes, LaneIndex lane) {
    return lane < lanes.size() && !is_vacant(lanes[lane]);
}

/// Two lanes that have heard each other: a path that could be.
struct Link {
    LanePair lanes;
    Neighbour neighbour;
    Instant heard_at{};
    bool chosen = false;
    bool admitted = false;         ///< See SharedPath.
    transport::PathReport report;  ///< A copy of the lane's, as the manager last read it.
};

/// Another daemon, from its first hello to the end of one association. The manager's own.
struct Peer {
    enum class Phase : std::uint8_t { heard, initiating, responding, established, ended };

    [[nodiscard]] bool reachable() const {
        return std::ranges::any_of(chosen, [](const Link* link) {
            return link->report.state == transport::PathHealth::State::up && !link->report.drained;
        });
    }

    [[nodiscard]] bool has_address(Ipv4Address address) const {
        return address != Ipv4Address{} &&
               std::ranges::count(lanes, address, &wire::LaneDescription::address) > 0;
    }

    DaemonId daemon{};
    std::string name;
    std::vector<wire::LaneDescription> lanes;
    std::uint32_t features = 0;
    bool compatible = true;
    bool listed = false;  ///< Out of broadcast's reach, so each of its addresses is greeted.
    Instant heard_at{};

    Phase phase = Phase::heard;
    Instant phase_began_at{};
    bool initiator = false;
    AssociationId our_association{};
    AssociationId their_association{};
    KeyExchange exchange;
    std::vector<wire::KeyId> shown_keys;  ///< Those that it last said it has.
    std::vector<TrafficKeys>
        traffic_keys;  ///< The first seals, and any opens. Empty until the exchange is done.
    std::size_t attempts = 0;
    std::size_t attempts_allowed = 0;  ///< Earned by its greetings, so a forged one draws only a few packets.
    Instant reachable_at{};

    std::map<LanePair, Link> links;  ///< `chosen` points into it, so only choose_links() erases.
    std::vector<Link*> chosen;
};

}  // namespace braid::engine
