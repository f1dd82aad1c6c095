#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "daemon/transport/key_exchange.hpp"
#include "daemon/transport/path.hpp"

namespace braid::transport {

struct LanePair {
    LaneIndex local = 0;
    LaneIndex remote = 0;

    auto operator<=>(const LanePair&) const = default;
};

/// Two lanes that have heard each other: a path that could be, and the shared view of it once it is.
struct Link {
    LanePair lanes;
    Neighbour neighbour;
    Instant heard_at{};
    bool chosen = false;

    // Written by the local lane.
    bool had_route = false;  ///< A second would use the same packet numbers, and with them the same nonces.
    PathReport report;
    bool blocked = false;  ///< Its window or its port is full, so nobody should leave bytes to it.
    bool waiting = false;  ///< It has found nothing to send, and must be told when there is.
    bool nudged = false;   ///< It has been told, and has not looked yet.
};

/// Another daemon, from its first hello to the end of one association. Shared, under the engine's lock.
struct Peer {
    enum class Phase : std::uint8_t { heard, initiating, responding, established, ended };

    [[nodiscard]] bool reachable() const {
        return std::ranges::any_of(chosen, [](const Link* link) {
            return link->report.state == PathHealth::State::up && !link->report.drained;
        });
    }

    [[nodiscard]] bool has_address(Ipv4Address address) const {
        return std::ranges::count(lanes, address, &wire::LaneDescription::address) > 0;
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

    std::map<LanePair, Link> links;  ///< Never erased from: lanes point into it.
    std::vector<Link*> chosen;
};

}  // namespace braid::transport
