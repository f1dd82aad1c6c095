#pragma once

#include "daemon/worker/cluster_clock.hpp"
#include "daemon/worker/lane_receiver.hpp"

namespace braid::engine {

/// Housekeeping of the manager and of all lanes falls on one grid, so an idle host wakes once for all.
inline constexpr Duration tick_interval = 100ms;

constexpr Instant next_tick_after(Instant now) {
    return now + tick_interval - now.time_since_epoch() % tick_interval;
}

/// A port's queue with its paths and timers. One worker owns it, so it needs no lock of its own.
class Lane {
public:
    struct Setup {
        LaneIndex index;
        bool keyed;  ///< The loopback lane never is.
        bool loopback;
        Port& port;
        std::span<LaneChannel> channels;  ///< Of all lanes.
        WorkerWaker& workers;
        StreamSets& sets;
        ClusterClock& cluster_clock;
        Surroundings& surroundings;
    };

    Lane(const Setup& setup, const MakeLaneMulticast& make_multicast, Instant now);

    /// The next claim then leaves the port unread, unless a timer is due or the last burst was full.
    void skip_next_receive(bool skip) { skip_receive_ = skip; }

    /// Receives a burst, fires timers, and claims the ring ranges that this step will write and read.
    void claim(Instant now, ReadClock read_clock = nullptr);
    /// Copies and sends with no set held, then commits. True if a packet came or went.
    bool commit();

    /// Its hand_over() must follow each commit().
    LaneRelay& relay() { return relay_; }
    /// Sends the first of these, which another lane of its worker has received, unless others wait for the
    /// port. That saves them a copy. Returns how many.
    std::size_t relay_at_once(std::span<TransitQueue::Packet> packets);

    [[nodiscard]] bool has_mail() const {
        return sets_.has_mail_for(index_) || channel_.has_orders || relay_.has_mail();
    }
    /// When there is next something to do, short of a datagram or mail.
    [[nodiscard]] Instant next_timer() const;

    [[nodiscard]] const Tempo& tempo() const { return tempo_; }
    [[nodiscard]] Bytes bytes_moved() const { return counters_.rx_bytes + counters_.tx_bytes; }

private:
    using Access = StreamSets::Access;

    [[nodiscard]] bool waits_for_port() const {
        return greetings_wait_ || !awaiting_port_.empty() || relay_.backlog() > 0;
    }
    void refresh(Instant now);
    void follow_orders(Instant now);
    void pass_on_leaps(Instant now);
    void find_room(Instant now);
    void read_mail(Access& access);
    void follow(const std::shared_ptr<Association>& association);
    void update_route(const std::shared_ptr<Association>& association, SharedPath& shared);
    void follow_way(Route& route, const SharedPath& shared);
    void remove_route(RouteKey key);
    void add_greetings();
    /// These two need the route's set held.
    void advance(Route& route, bool caught_up, Instant now);
    void prepare(Route& route, Instant now);
    void plan_burst(Access& access, Instant now);
    wire::GrantFrame grant_for(Route& route);
    void give_turn(Access& access, Route& route, Instant now);
    void end_turns(Access& access, Route& route, Instant now);
    void say_goodbye(Instant now);

    LaneIndex index_;
    bool keyed_;
    bool loopback_;
    Port& port_;
    LaneChannel& channel_;
    StreamSets& sets_;
    ClusterClock& cluster_clock_;
    Surroundings& surroundings_;
    Effects effects_;

    PortState state_;
    PortCounters counters_;
    Instant latest_{};  ///< A new holder may have read the clock before the old one last did.
    Instant next_refresh_{};

    Routes routes_;
    sched::PortGrants inward_grants_;
    sched::PortGrants outward_shares_;
    Queue<Route*> awaiting_port_;
    Duration port_backoff_{};
    Instant port_retry_at_{};
    unsigned full_bursts_ = 0;
    Instant catching_up_since_{};
    bool skip_receive_ = false;
    bool moved_ = false;
    bool claimed_ = false;  ///< The port's room is spoken for until the commit.
    Tempo tempo_;
    LatenessWatch lateness_{channel_.lateness};

    bool stopped_ = false;
    bool greetings_wait_ = false;
    std::vector<wire::OutgoingGreeting> greetings_;
    LaneRelay relay_;
    bool odd_burst_ = false;
    TxBatch tx_{tempo_, relay_};
    std::unique_ptr<LaneMulticast> multicast_;
    LaneMulticast::Backlog multicast_backlog_;
    LaneReceiver receiver_;
};

}  // namespace braid::engine
