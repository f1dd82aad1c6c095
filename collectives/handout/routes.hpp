#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "collectives/handout/format.hpp"

namespace braid::collectives {

inline constexpr Seat senders_seat = no_seat - 1;

/// An order: `from` is to feed `to`, which may be no_seat, from `position` on.
struct Hop {
    Seat from = no_seat;
    Seat to = no_seat;
    Position position = 0;

    bool operator==(const Hop&) const = default;
};

/// Who feeds whom with one buffer, and how that is mended. A receiver that is done has given its buffer back
/// to its caller, and can take no new order. The sender always can.
class Routes {
public:
    using Time = std::chrono::steady_clock::time_point;

    /// Then the stream between two live receivers is taken for broken, although neither has said so.
    static constexpr std::chrono::seconds starving_time{5};

    /// `order` has the receivers that are left, of `seats`. Unless they are `chained`, a fan feeds them.
    Routes(std::size_t seats, std::span<const Seat> order, bool chained, Position start);

    void on_progress(Seat seat, Position position, Time now);
    void on_done(Seat seat, Seat forwarded_to);
    /// `seat` has lost its stream to `to`.
    void on_cut(Seat seat, Seat to);
    /// It forwards nothing more, and may have lost what it had sent.
    void on_lost(Seat seat);
    void on_fan_lost(Seat seat);
    /// Takes it from its feeder, and has the sender feed it.
    void bypass_feeder_of(Seat seat);

    [[nodiscard]] bool is_done(Seat seat) const { return nodes_.at(seat).done; }
    /// The orders since the last call.
    std::vector<Hop> take_hops() { return std::exchange(hops_, {}); }

private:
    struct Node {
        Seat feeder = no_seat;  ///< Else the fan, until it is done.
        Seat feeds = no_seat;
        Position position = 0;  ///< As it last reported.
        bool done = false;
        bool mended = false;  ///< An earlier feeder's bytes may still reach it.
        std::optional<Time> starving_since;
    };

    [[nodiscard]] bool takes_orders(Seat seat) const { return seat < nodes_.size() && !nodes_[seat].done; }
    void join(Seat from, Seat to);
    /// Returns the feeder that it had.
    Seat detach(Seat seat);
    void feed_from_sender(Seat seat);

    std::vector<Node> nodes_;
    std::vector<Hop> hops_;
};

}  // namespace braid::collectives
