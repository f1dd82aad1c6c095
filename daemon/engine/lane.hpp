#pragma once

#include "daemon/engine/arrivals.hpp"
#include "daemon/engine/core.hpp"
#include "daemon/engine/multicaster.hpp"
#include "daemon/engine/subscriptions.hpp"

namespace braid::engine {

/// A port's queue with its paths and timers. One worker owns it, so it needs no lock of its own.
class Lane {
public:
    Lane(Core& core, Port& port, LaneIndex index, Instant now);

    /// Receives a burst, fires timers, and claims the ring ranges that this step will write and read.
    void claim(Instant now, ReadClock read_clock = nullptr);
    /// Copies and sends without the lock, then commits. True if a packet came or went.
    bool commit();

    /// When there is next something to do, short of a datagram or mail.
    [[nodiscard]] Instant next_timer() const;

    /// Whether the last data to come or go had more right behind it.
    [[nodiscard]] bool in_bulk(Instant now) const { return now < bulk_until_; }

private:
    enum class Fate : std::uint8_t { taken, corrupt, ignored };

    struct HeardGreeting {
        Neighbour source;
        wire::Packet packet;
    };

    struct HeardControl {
        Route* route = nullptr;
        std::optional<wire::StreamFrame> stream;  ///< Empty: goodbye.
    };

    void refresh(Instant now);
    void pass_on_leaps(Instant now);
    void receive(std::span<const Datagram> burst, Instant now);
    Fate take_in_plain(const Datagram& datagram, Instant now);
    Fate take_in_sealed(const Datagram& datagram, std::span<std::byte> body, Instant now);
    Fate take_in_frames(const wire::Packet& packet, const Datagram& datagram, Instant now);
    Fate take_in_multicast(const wire::Packet& packet, const Datagram& datagram, Instant now);
    bool parse(const wire::Packet& packet, LaneIndex destination);
    /// Of the frames that were parsed last. False if the path has seen that number.
    bool deliver(Route& route, PacketNumber number, const Datagram& datagram, Instant now);
    std::vector<transport::TrafficKeys> traffic_keys(AssociationId association);
    Route* route_of(const wire::Header& header, const Neighbour& source);

    // These hold the lock.
    void apply_control(Instant now);
    void read_mail();
    Route* update_route(const std::shared_ptr<Association>& association, transport::Link& link);
    void remove_route(RouteKey key);
    void advance(Route& route, bool caught_up, Instant now);
    void plan_departures(Instant now);
    void prepare(Route& route, Instant now);
    void give_turn(Route& route, Instant now);
    void say_goodbye();

    Core& core_;
    Port& port_;
    LaneIndex index_;
    bool keyed_;  ///< The loopback lane never is.
    Effects effects_;

    PortState state_;
    PortCounters counters_;
    Instant latest_{};  ///< A new holder may have read the clock before the old one last did.
    Instant next_refresh_{};
    unsigned refreshes_while_up_ = 0;

    Routes routes_;
    sched::PortGrants inward_grants_;
    sched::PortGrants outward_shares_;
    Queue<Route*> awaiting_port_;
    Duration port_backoff_{};
    Instant port_retry_at_{};
    unsigned full_bursts_ = 0;
    bool moved_ = false;
    Instant bulk_until_{};

    std::vector<std::byte> decrypted_;  ///< The bodies of one burst.
    wire::Frames heard_frames_;
    std::vector<HeardGreeting> greetings_;
    std::vector<HeardControl> controls_;
    Arrivals arrivals_;
    Departures departures_;
    Multicaster multicaster_;
    Subscriptions subscriptions_;
};

}  // namespace braid::engine
