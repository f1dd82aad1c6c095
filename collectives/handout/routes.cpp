#include "collectives/handout/routes.hpp"

#include <limits>

namespace braid::collectives {

Routes::Routes(std::size_t seats, std::span<const Seat> order, bool chained, Position start)
    : nodes_(seats, {.position = start}) {
    Seat previous = senders_seat;
    for (const Seat seat : order) {
        if (chained) {
            join(std::exchange(previous, seat), seat);
        } else {
            join(seat, no_seat);
        }
    }
    if (previous != senders_seat) join(previous, no_seat);
}

void Routes::on_progress(Seat seat, Position position, Time now) {
    Node& node = nodes_.at(seat);
    const bool stands_still = std::exchange(node.position, position) == position;
    if (!stands_still || node.feeder >= nodes_.size() || nodes_[node.feeder].position <= position) {
        return node.starving_since.reset();
    }
    if (!node.starving_since) node.starving_since = now;
    if (now - *node.starving_since >= starving_time) bypass_feeder_of(seat);
}

void Routes::bypass_feeder_of(Seat seat) {
    if (const Seat feeder = detach(seat); takes_orders(feeder)) join(feeder, no_seat);
    join(senders_seat, seat);
}

void Routes::on_done(Seat seat, Seat forwarded_to) {
    Node& node = nodes_.at(seat);
    node.done = true;
    node.position = std::numeric_limits<Position>::max();
    // It reads no more, so a feeder that is behind the earlier one would wait for room for ever.
    if (const Seat feeder = detach(seat); node.mended && takes_orders(feeder)) join(feeder, no_seat);
    // Our latest order came too late.
    if (node.feeds != forwarded_to) feed_from_sender(node.feeds);
}

void Routes::on_cut(Seat seat, Seat to) {
    if (nodes_.at(seat).feeds == to) feed_from_sender(to);
}

void Routes::on_lost(Seat seat) {
    const Seat feeder = detach(seat);
    const Seat orphan = std::exchange(nodes_.at(seat).feeds, no_seat);
    if (!takes_orders(feeder)) return feed_from_sender(orphan);
    join(feeder, orphan);
    if (orphan != no_seat) nodes_[orphan].mended = true;
}

void Routes::on_fan_lost(Seat seat) {
    if (takes_orders(seat) && nodes_[seat].feeder == no_seat) join(senders_seat, seat);
}

void Routes::join(Seat from, Seat to) {
    if (from != senders_seat) nodes_[from].feeds = to;
    if (to != no_seat) {
        nodes_[to].feeder = from;
        nodes_[to].starving_since.reset();
    }
    hops_.push_back({from, to, to != no_seat ? nodes_[to].position : 0});
}

Seat Routes::detach(Seat seat) {
    const Seat feeder = std::exchange(nodes_.at(seat).feeder, no_seat);
    if (feeder < nodes_.size()) nodes_[feeder].feeds = no_seat;
    return feeder;
}

void Routes::feed_from_sender(Seat seat) {
    if (seat == no_seat) return;
    detach(seat);
    join(senders_seat, seat);
}

}  // namespace braid::collectives
