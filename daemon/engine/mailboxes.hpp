// How the shared side of the engine reaches lanes, and wakes their workers. Under the engine's lock.
#pragma once

#include <atomic>
#include <vector>

#include "daemon/engine/association.hpp"
#include "daemon/engine/effects.hpp"
#include "daemon/transport/directory.hpp"

namespace braid::engine {

/// Names a path within its lane: our association id, then the remote lane.
enum class RouteKey : std::uint64_t {};

constexpr RouteKey route_key(AssociationId association, LaneIndex remote) {
    return RouteKey{static_cast<std::uint64_t>(association) << 8 | remote};
}

struct Mailbox {
    std::atomic<bool> full = false;  ///< The one member that is read without the lock.
    std::size_t worker = 0;
    std::vector<transport::OutgoingGreeting> greetings;
    std::vector<std::shared_ptr<Association>> changed;  ///< Their paths are to be made, altered or dropped.
    std::vector<RouteKey> nudged;
};

class Mailboxes {
public:
    Mailboxes(std::size_t lanes, std::size_t workers, Effects& effects)
        : boxes_(lanes), asleep_(workers), effects_(effects) {
        for (std::size_t lane = 0; lane < lanes; ++lane) boxes_[lane].worker = lane % workers;
    }

    Mailbox& of(LaneIndex lane) { return boxes_[lane]; }

    /// The caller is about to put something in.
    Mailbox& post_to(LaneIndex lane) {
        Mailbox& box = boxes_[lane];
        box.full.store(true, std::memory_order_relaxed);
        wake(box.worker);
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

    void set_asleep(std::size_t worker, bool asleep) { asleep_[worker] = asleep; }
    [[nodiscard]] std::size_t workers() const { return asleep_.size(); }
    [[nodiscard]] std::size_t workers_awake() const {
        return static_cast<std::size_t>(std::count(asleep_.begin(), asleep_.end(), false));
    }

    void wake_any() {
        if (workers_awake() == 0) wake(0);
    }

private:
    void wake(std::size_t worker) {
        if (!asleep_[worker]) return;
        asleep_[worker] = false;
        effects_.workers_to_wake.push_back(worker);
    }

    std::vector<Mailbox> boxes_;
    std::vector<bool> asleep_;
    Effects& effects_;
};

}  // namespace braid::engine
