// How the shared side of the engine reaches lanes, and wakes their workers. Under the engine's lock.
#pragma once

#include <atomic>
#include <vector>

#include "daemon/engine/association.hpp"
#include "daemon/engine/crew.hpp"
#include "daemon/transport/directory.hpp"

namespace braid::engine {

/// Names a path within its lane: our association id, then the remote lane.
enum class RouteKey : std::uint64_t {};

constexpr RouteKey route_key(AssociationId association, LaneIndex remote) {
    return RouteKey{static_cast<std::uint64_t>(association) << 8 | remote};
}

struct Mailbox {
    std::atomic<bool> full = false;  ///< The one member that is read without the lock.

    std::vector<transport::OutgoingGreeting> greetings;
    std::vector<std::shared_ptr<Association>> changed;  ///< Their paths are to be made, altered or dropped.
    std::vector<RouteKey> nudged;
};

class Mailboxes {
public:
    Mailboxes(std::size_t lanes, Crew& crew) : boxes_(lanes), crew_(crew) {}

    Mailbox& of(LaneIndex lane) { return boxes_[lane]; }

    /// The caller is about to put something in.
    Mailbox& post_to(LaneIndex lane) {
        Mailbox& box = boxes_[lane];
        box.full.store(true, std::memory_order_relaxed);
        crew_.wake_for(lane);
        return box;
    }

    /// Tells a peer's paths that there is more to send. Those that are busy come back by themselves, but
    /// control frames should not wait for that.
    void nudge(const transport::Peer& peer, bool busy_ones_too) {
        for (transport::Link* link : peer.chosen) {
            if (link->nudged || !link->report.usable || !(link->waiting || busy_ones_too)) continue;
            link->nudged = true;
            post_to(link->lanes.local).nudged.push_back(route_key(peer.our_association, link->lanes.remote));
        }
    }

    /// Has each lane with a link to the peer look at its paths, and at the fans that it should hear.
    void tell_lanes(const std::shared_ptr<Association>& association) {
        for (const auto& [lanes, link] : association->peer->links) {
            auto& changed = post_to(lanes.local).changed;
            if (changed.empty() || changed.back() != association) changed.push_back(association);
        }
    }

private:
    std::vector<Mailbox> boxes_;
    Crew& crew_;
};

}  // namespace braid::engine
