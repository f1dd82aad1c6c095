#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "daemon/manager/peers/key_exchange.hpp"
#include "daemon/transport/path.hpp"
#include "daemon/wire/replay_window.hpp"

namespace braid::engine {

/// Such a lane has no port, and only keeps the numbers of those after it.
inline bool is_vacant(const wire::LaneDescription& lane) {
    return lane.mtu == 0;
}

inline bool has_port(std::span<const wire::LaneDescription> lanes, LaneIndex lane) {
    return lane < lanes.size() && !is_vacant(lanes[lane]);
}

inline wire::Header header_for(LanePair lanes) {
    return {.source_lane = source_lane_of(lanes), .destination_lane = unmarked(lanes.remote)};
}

/// Two lanes that have heard each other: a path that could be.
struct Link {
    [[nodiscard]] bool up() const {
        return report.state == transport::PathHealth::State::up && !report.drained;
    }
    [[nodiscard]] bool responsive() const { return up() && !report.stalled; }
    /// A stall counts once it has lasted from one tick to the next. A busy peer is seldom away for so long.
    [[nodiscard]] bool works() const { return responsive() || (up() && stalled_ticks < 2); }
    [[nodiscard]] wire::Header header() const { return header_for(lanes); }

    LanePair lanes;
    Neighbour neighbour;
    Instant heard_at{};
    bool chosen = false;
    bool admitted = false;         ///< See SharedPath.
    transport::PathReport report;  ///< A copy of the lane's, as the manager last read it.
    std::uint64_t stalled_ticks = 0;

    // Of a relayed one that is chosen.
    std::vector<DaemonId> via;
    Rate way_speed;  ///< As its slowest lane reports.
};

/// Another daemon, from its first hello to the end of one association. The manager's own.
struct Peer {
    enum class Phase : std::uint8_t { heard, initiating, responding, established, ended };

    [[nodiscard]] bool reachable() const {
        return std::ranges::any_of(chosen, &Link::up) || std::ranges::any_of(chosen_relayed, &Link::up);
    }
    /// Relays that only stand in during a short stall do not count.
    [[nodiscard]] bool goes_by_relays() const {
        return std::ranges::none_of(chosen, &Link::works) && std::ranges::any_of(chosen_relayed, &Link::up);
    }

    /// The direct ones first.
    [[nodiscard]] std::vector<const Link*> all_chosen() const {
        std::vector<const Link*> all(chosen.begin(), chosen.end());
        all.insert(all.end(), chosen_relayed.begin(), chosen_relayed.end());
        return all;
    }

    /// The table that has, or would have, the link between these lanes.
    std::map<LanePair, Link>& links_like(LanePair pair) { return is_relayed(pair.remote) ? relayed : links; }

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
    std::map<LanePair, LinkNumber> link_numbers;
    std::map<LanePair, Link> relayed;   ///< Likewise, but Router::choose_ways() erases.
    std::vector<Link*> chosen_relayed;  ///< Shortest first.
    std::vector<std::string> logged_ways;

    PacketNumber newest_notice_sent;
    wire::ReplayWindow notices_received;
};

}  // namespace braid::engine
