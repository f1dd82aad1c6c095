#pragma once

#include "daemon/engine/departures.hpp"

namespace braid::engine {

/// Sends one lane's part of every fan. The lane owns it, and calls it under the engine's lock.
///
/// A multicast packet leaves only when each receiver's path could send it, and each path accounts for it as
/// its own. That is how the slowest receiver sets the rate, and how a fan keeps to its application's share.
class Multicaster {
public:
    struct LaneParts {
        LaneIndex index;
        const PortState& port;
        Routes& routes;
        Departures& departures;
        sched::PortGrants& shares;
        std::function<void(Route&, Instant)> prepare;  ///< Called before anything is sent on a route.
    };

    explicit Multicaster(LaneParts lane) : lane_(std::move(lane)) {}

    /// After the routes' own turns. `port_retry_at`: when a full port may have room again.
    void take_turns(StreamTable& streams, Instant port_retry_at, Instant now);

    void stop() { next_timer_ = never; }

    [[nodiscard]] Instant next_timer() const { return next_timer_; }
    /// Whether the last turns ended for lack of room in the burst.
    [[nodiscard]] bool wants_room() const { return wants_room_; }
    [[nodiscard]] bool backlogged() const { return backlogged_; }

private:
    struct Listener {
        std::size_t seat;
        StreamEntry* entry;
        Route* route;
    };

    /// What all listeners' paths and caps allow now.
    struct Leeway {
        Bytes bytes = 0;
        bool held_back = false;  ///< By a path's pace or window.
        Instant retry_at{};
    };

    /// Turns `seats_` into `listeners_`. False if some had to be left out.
    bool find_listeners(const Fan& fan);
    [[nodiscard]] std::size_t packet_payload(const Fan& fan) const;
    [[nodiscard]] Leeway leeway(Bytes wanted, std::size_t payload, Instant now) const;

    void probe(Fan& fan, Instant now);
    void carry(Fan& fan, StreamTable& streams, Instant now);
    void send(Fan& fan, StreamTable& streams, Range range, Instant now);
    wire::Frames& add_packet(Fan& fan, Range range, Bytes size, Instant now);

    LaneParts lane_;
    Instant next_timer_ = never;
    bool wants_room_ = false;
    bool backlogged_ = false;
    double virtual_time_ = 0;  ///< As between flows: see Flow::virtual_time.

    std::vector<Fan*> fans_;
    std::vector<std::size_t> seats_;
    std::vector<Listener> listeners_;
    std::vector<wire::Seat::Encoded> encoded_seats_;
};

}  // namespace braid::engine
