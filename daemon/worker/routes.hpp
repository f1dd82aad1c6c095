#pragma once

#include <map>
#include <unordered_map>

#include "daemon/streams/stream_set.hpp"
#include "daemon/wire/path_cipher.hpp"
#include "daemon/worker/hop.hpp"
#include "sched/port_grants.hpp"

namespace braid::engine {

struct Route;
using RouteTimers = std::multimap<Instant, Route*>;

/// All that is needed to send a packet on a path. A copy may outlive the path.
struct Addressing {
    Neighbour to;
    wire::Header header;
    std::shared_ptr<wire::PathCipher> cipher;  ///< Null without a key.
};

struct RouteCipher {
    wire::KeyId cluster_key{};
    std::shared_ptr<wire::PathCipher> cipher;
};

/// A path with what its lane needs to run it. `association` and `shared` lead to what needs the lock of
/// a stream set; the rest is the lane's own.
struct Route {
    transport::Path path;
    std::shared_ptr<Association> association;
    SharedPath* shared = nullptr;
    Addressing addressing;
    std::vector<RouteCipher> ciphers;  ///< As the peer's traffic keys, so the first is also `addressing`'s.
    sched::PortGrants::Sender inward;
    sched::PortGrants::Sender outward;

    // Of a direct path.
    LinkNumber number{};
    Hop hop;
    // Of a relayed one.
    Way own_way;  ///< While it is chosen. Otherwise it answers by the way that packets came.
    wire::ShortRate relays_grant = wire::ShortRate::unlimited;

    Instant next_turn_at = never;
    bool touched = false;
    bool awaits_port = false;
    RouteTimers::iterator timer;
};

/// A lane's routes, and their timers. A step looks only at those that something has happened to, so its
/// cost does not grow with the number of peers.
class Routes {
public:
    [[nodiscard]] Route* find(RouteKey key) { return find(key, last_found_); }
    /// The same, for the direct path that a relay header names.
    [[nodiscard]] Route* find_hop(RouteKey key) { return find(key, last_hop_); }

    [[nodiscard]] Route* find(LinkNumber number) {
        if (last_numbered_ && last_numbered_->number == number) return last_numbered_;
        const auto found = numbered_.find(number);
        return last_numbered_ = found == numbered_.end() ? nullptr : found->second;
    }

    void set_number(Route& route, LinkNumber number) {
        if (std::exchange(route.number, number) != number) numbered_[number] = &route;
    }

    Route& add(RouteKey key) {
        Route& route = routes_[key];
        route.timer = timers_.emplace(never, &route);
        return route;
    }

    void remove(RouteKey key) {
        Route& route = routes_.at(key);
        timers_.erase(route.timer);
        std::erase(touched_, &route);
        if (find(route.number) == &route) numbered_.erase(route.number);
        routes_.erase(key);
        last_found_ = last_hop_ = {};
        last_numbered_ = nullptr;
    }

    template <class Visit>
    void for_each(Visit&& visit) {
        for (auto& [key, route] : routes_) visit(route);
    }

    void touch(Route& route) {
        if (!std::exchange(route.touched, true)) touched_.push_back(&route);
    }

    void touch_those_due(Instant now) {
        for (auto timer = timers_.begin(); timer != timers_.end() && timer->first <= now; ++timer)
            touch(*timer->second);
    }

    [[nodiscard]] const std::vector<Route*>& touched() const { return touched_; }

    void clear_touched() {
        for (Route* route : touched_) route->touched = false;
        touched_.clear();
    }

    void set_timer(Route& route, Instant at) {
        if (route.timer->first == at) return;
        auto node = timers_.extract(route.timer);
        node.key() = at;
        route.timer = timers_.insert(std::move(node));
    }

    [[nodiscard]] Instant next_timer() const { return timers_.empty() ? never : timers_.begin()->first; }

private:
    struct Found {
        RouteKey key{};
        Route* route = nullptr;
    };

    Route* find(RouteKey key, Found& last) {
        // Most of a burst is of one route.
        if (last.route && last.key == key) return last.route;
        const auto found = routes_.find(key);
        last = {key, found == routes_.end() ? nullptr : &found->second};
        return last.route;
    }

    std::unordered_map<RouteKey, Route> routes_;
    std::unordered_map<LinkNumber, Route*> numbered_;
    Found last_found_;
    Found last_hop_;
    Route* last_numbered_ = nullptr;
    RouteTimers timers_;
    std::vector<Route*> touched_;
};

}  // namespace braid::engine
