#include "daemon/transport/congestion.hpp"

#include <cmath>
#include <utility>

namespace braid::transport {
namespace {

constexpr Rate assumed_link_speed = Rate::gigabits(10);
constexpr Rate lowest_rate = Rate::megabits(2);
constexpr Bytes start_packets = 4;
constexpr int late_short_flights = 3;
constexpr Duration tolerated_stall = 8ms;

// The queue to hold: enough to ride out a late timer, and little enough for a shallow switch.
constexpr Bytes target_queue_bytes = 256 * kibibyte;
constexpr Duration shortest_target = 150us;
constexpr Duration longest_target = 600us;
constexpr Duration correction_time = 8ms;
constexpr Duration capacity_memory = 8ms;

constexpr double first_growth = 0.02;
constexpr double fastest_growth = 0.5;
constexpr Duration usual_round = 2500us;
constexpr double sliver_factor = 8;

constexpr double random_loss = 0.05;
constexpr double overflow_loss = 0.02;
constexpr double loss_memory_packets = 256;

constexpr Duration rest_interval = 100ms;
constexpr int rounds_until_rest_shows = 3;
/// Aiming at this multiple of another flow's queue takes 1 - 1/1.7, or 41%, of the link.
constexpr double contest_factor = 1.7;
constexpr Duration longest_others_queue = 12ms;

constexpr Duration mark_memory = 10s;
/// With fewer packets in a nap, most would wait out much of one, and that would pass for a queue.
constexpr Duration longest_packet_in_long_bursts = 80us;

/// More than a bad cable would lose by chance: three standard deviations above its mean.
bool beyond_random_loss(const Round& round) {
    const double expected = random_loss * static_cast<double>(round.packets);
    return static_cast<double>(round.lost) > expected + 3 * std::sqrt(expected) + 1;
}

double ratio(Duration part, Duration whole) {
    return to_seconds(part) / to_seconds(std::max(whole, Duration{1}));
}

/// Had the link been any slower, sending at `rate` would have left more of a queue.
Rate least_credible(const Round& round, Rate rate) {
    return rate * ratio(round.length, round.length + round.queue);
}

Rate blend(Rate old, Rate recent, double weight) {
    return old + (recent - old) * std::clamp(weight, 0.0, 1.0);
}

}  // namespace

CongestionControl::CongestionControl(Rate link_speed)
    : rate_(link_speed > Rate{} ? link_speed : assumed_link_speed), capacity_(rate_), growth_(first_growth) {}

void CongestionControl::set_path(Bytes packet_size, Duration base_round_trip) {
    packet_size_ = packet_size;
    base_round_trip_ = base_round_trip;
}

/// A path that only its ration held back takes up a much larger one at once. Growing into it would leave
/// the port idle each time one coflow follows another. A slow path's round outlasts many changes of its
/// ration, so their steps count together.
void CongestionControl::set_ration(std::optional<Rate>& ration, std::optional<Rate> rate) {
    const std::optional<Rate> before = lowest_ration_;
    ration = rate;
    const std::optional<Rate> after = lower(grant_, share_);
    lowest_ration_ = after ? lower(before, after) : std::nullopt;
    if (starting_ || !before || (after && *after < *before * leap_factor)) return;
    const double used = *before > rate_ * 2 ? rate_ * 2 / *before : 1;
    // One that had a sliver of the port may have fallen behind it only for the others' queue.
    const bool had_sliver = after && *after > *before * sliver_factor;
    if (used < 1 && !had_sliver) return;
    lowest_ration_ = after;
    if (after) {
        const Rate taken = *after * used;
        rate_ = capacity_ = std::max(rate_, rate_alone_ > Rate{} ? std::min(taken, rate_alone_) : taken);
    }
    growth_ = std::max(growth_, after ? first_growth : fastest_growth);
}

Rate CongestionControl::allowed_rate() const {
    return std::max(std::min({rate_, grant_.value_or(rate_), share_.value_or(rate_)}), lowest_rate);
}

Duration CongestionControl::own_queue_target() const {
    return scaled(std::clamp(target_queue_bytes / capacity_, shortest_target, longest_target), depth_);
}

/// Under a grant the others are Braid's own senders, and contesting would only raise everyone's queue.
Duration CongestionControl::queue_target() const {
    const Duration for_packets = std::max(packet_size_ / capacity_, rationed() ? 2 * packet_time_ : 0us);
    return std::max(own_queue_target() + for_packets, grant_ ? 0us : scaled(others_queue_, contest_factor));
}

Pacer::Pace CongestionControl::pace() const {
    const Duration queue = own_queue_target();
    // A fast path's queue is shorter than a worker's nap. Senders that share a receiver must not all catch
    // up.
    const Duration catch_up = grant_ ? queue : scaled(longest_target, depth_);
    return {.rate = allowed_rate(), .burst = queue / 3, .catch_up = catch_up};
}

/// What stays in a rest may also be another path of Braid's, which holds no more than its own target.
bool CongestionControl::shows_rival(Duration others_queue) const {
    return !rationed() && others_queue > own_queue_target() + 2 * packet_time_;
}

bool CongestionControl::bears_long_bursts() const {
    return !starting_ && !rationed() && depth_ >= 1 && !meets_marks_ &&
           packet_size_ / capacity_ <= longest_packet_in_long_bursts;
}

Bytes CongestionControl::window() const {
    const Bytes least = start_packets * packet_size_;
    const Bytes bound = least + allowed_rate() * (base_round_trip_ + queue_target() + tolerated_stall);
    return starting_ ? std::min(bound, least + start_growth_) : bound;
}

void CongestionControl::on_large_probe(Bytes size, Duration delay) {
    if (starting_) capacity_ = std::clamp(Rate::of(size, delay), lowest_rate, allowed_rate());
}

void CongestionControl::on_packet_delay(Bytes size, Duration delay) {
    if (size < timed_size_) return;
    packet_time_ = std::exchange(timed_size_, size) < size ? delay : std::min(packet_time_, delay);
}

void CongestionControl::on_delivered(Bytes size, Bytes in_flight) {
    if (!starting_ || 2 * (in_flight + size) < window()) return;
    // Only bytes that were delivered while half of the window was in use count, and each widens the window.
    start_growth_ += std::min(size, (2 * (in_flight + size) - window()) / 3 + packet_size_);
}

Duration CongestionControl::on_round(const Round& round, Instant now) {
    adjust_depth(round);
    lowest_ration_ = lower(grant_, share_);
    const Rate delivered = std::clamp(round.delivered, lowest_rate, allowed_rate() * 1.5);
    // What a bad cable loses was carried too.
    const Rate carried = delivered / (1 - std::min(loss_, random_loss));
    const bool overflowing = beyond_random_loss(round);
    if (round.marked > 0) marked_until_ = now + mark_memory;
    meets_marks_ = now < marked_until_;
    // A queue that no rival would explain is our own, and must not wait for the outcome of a rest.
    const bool own_queue =
        round.queue > scaled(longest_others_queue, contest_factor) + 2 * own_queue_target();
    if (own_queue) rounds_to_watch_ = 0;
    congested_ = shows_queue(round) || overflowing || round.marked > 0;
    // A path with a small share puts up with a long queue, so it must speak up sooner than it would yield.
    // Otherwise those with large shares yield first, and all end up alike.
    shared_queue_ = rationed() && round.held_back && round.queue > own_queue_target() / 2 + 2 * packet_time_;

    if (congested_ && starting_) end_start(round, carried);
    if (starting_) {
        revise_guess(round, carried);
        // The reported speed may be too low as well.
        if (round.held_back) rate_ = std::max(rate_, carried * 1.25);
    } else if (overflowing) {
        rate_ = capacity_ = std::clamp(delivered, allowed_rate() * 0.5, allowed_rate()) * 0.95;
    } else if (round.marked > 0) {
        const double marked =
            std::min(1.0, static_cast<double>(round.marked) / static_cast<double>(round.packets));
        rate_ = capacity_ = std::clamp(carried, allowed_rate() * 0.9, allowed_rate()) * (1 - marked / 8);
    } else if (rounds_to_watch_ > 0) {
        learn_from_rest(round);
    } else if (congested_) {
        follow_queue(round, carried);
    } else if (round.held_back) {
        grow(round, carried);
    }
    if (!starting_ && !rationed()) rate_alone_ = capacity_;
    // What only short flights have shown is quickly undone if it proves wrong.
    if (congested_) growth_ = round.held_back ? first_growth : fastest_growth / 2;
    others_queue_ =
        std::min(others_queue_, (shows_rival(others_queue_) ? 2 : 1) * round.queue + own_queue_target());
    return congested_ && !own_queue && round.held_back && now >= next_rest_at_ ? begin_rest(round, now) : 0us;
}

/// Loss that persists may be a buffer that is shallower than the queue we aim for. Aiming lower costs a bad
/// cable next to nothing.
void CongestionControl::adjust_depth(const Round& round) {
    const auto packets = static_cast<double>(round.packets);
    loss_ += (static_cast<double>(round.lost) - loss_ * packets) / std::max(packets, loss_memory_packets);

    if (round.lost > 0 && loss_ > overflow_loss) {
        depth_ = std::max(depth_ * 0.8, 0.1);
        others_queue_ = scaled(others_queue_, 0.8);
    } else {
        depth_ = std::min(depth_ + 0.005, 1.0);
    }
}

bool CongestionControl::shows_queue(const Round& round) {
    const bool late = round.queue > queue_target();
    late_rounds_ = late ? std::min(late_rounds_ + 1, late_short_flights) : 0;
    if (round.held_back) return starting_ ? late : round.queue > queue_target() / 2;
    // A short flight has too few samples to tell a stall from a slow link, so several have to be late.
    return late_rounds_ == late_short_flights && large_enough(round);
}

bool CongestionControl::large_enough(const Round& round) const {
    return round.delivered * round.length >= packet_size_ * 3 / 4;
}

/// The guess only steers bytes between paths. It is the window that finds the rate, by doubling.
void CongestionControl::revise_guess(const Round& round, Rate carried) {
    if (!large_enough(round)) return;
    const bool kept_busy = round.queue > round.length / 2 && round.queue > shortest_target;
    capacity_ = std::min(kept_busy ? carried : std::max(capacity_, carried), rate_);
}

/// Most of the round may have passed under a smaller ration, and what that let through says nothing about
/// the link. The window doubles, so only half of it is sure to have been tried.
void CongestionControl::end_start(const Round& round, Rate carried) {
    const Rate tried = std::min(allowed_rate(), Rate::of(window() / 2, base_round_trip_ + round.queue));
    const Rate least = rationed() && round.held_back ? least_credible(round, tried) : Rate{};
    rate_ = capacity_ = std::max(carried, least);
    starting_ = false;
}

void CongestionControl::follow_queue(const Round& round, Rate carried) {
    // A shortfall that left no queue of ours was a stall. With a rival's queue taken for ours, noise would
    // wear a small share down to nothing.
    Round own = round;
    if (shows_rival(others_queue_)) own.queue -= std::min(round.queue, others_queue_);
    const Rate least = least_credible(own, allowed_rate());
    capacity_ = blend(capacity_, std::max(carried, least), ratio(round.length, capacity_memory));
    const Duration horizon =
        std::max({correction_time, 4 * (base_round_trip_ + round.queue), 2 * round.length});
    rate_ = capacity_ * (1 + std::clamp(ratio(queue_target() - round.queue, horizon), -0.25, 0.1));
}

void CongestionControl::grow(const Round& round, Rate carried) {
    if (carried > capacity_) capacity_ = blend(capacity_, carried, ratio(round.length, capacity_memory / 2));
    // A rate that is far ahead of what has been delivered, or of the grant, would be untested.
    const Rate ceiling = std::min(capacity_ * 2, lower(grant_, share_).value_or(capacity_ * 2) * 1.1);
    rate_ = std::max(std::min(rate_ * (1 + growth_), ceiling), lowest_rate);
    growth_ = std::min(growth_ * std::pow(1.5, std::clamp(ratio(round.length, usual_round), 1.0, 4.0)),
                       fastest_growth);
}

/// Resting for as long as the queue lasts costs nothing, and empties it unless someone else keeps it full,
/// as TCP does. Then a share goes only to those who queue too. All of a host's paths rest at the same
/// times, so they do not take each other for rivals.
Duration CongestionControl::begin_rest(const Round& round, Instant now) {
    const bool in_step = now.time_since_epoch() % rest_interval < rest_interval / 4;
    // Long naps make a rest overshoot, so it is left out where the queue shows no sign of a rival.
    const bool alone = std::max(round.queue, others_queue_ * 4) < own_queue_target() * 2;
    if (!in_step || (steady_ && alone)) return 0us;
    next_rest_at_ = now + rest_interval / 2;
    rounds_to_watch_ = rounds_until_rest_shows;
    lowest_since_rest_ = round.queue;
    rate_ = std::min(rate_, capacity_);
    return std::min(round.queue, scaled(longest_others_queue, contest_factor));
}

void CongestionControl::learn_from_rest(const Round& round) {
    lowest_since_rest_ = std::min(lowest_since_rest_, round.queue);
    if (--rounds_to_watch_ > 0) return;
    // A rival's queue swings, so its lowest says that there is one, but not how long it is.
    const bool rival = shows_rival(lowest_since_rest_);
    others_queue_ =
        std::min(rival ? scaled(lowest_since_rest_, 1.25) : lowest_since_rest_, longest_others_queue);
}

}  // namespace braid::transport
