#include "daemon/transport/congestion.hpp"

#include <cmath>

namespace braid::transport {
namespace {

constexpr Rate assumed_link_speed = Rate::gigabits(10);
constexpr Rate lowest_rate = Rate::megabits(2);
constexpr Bytes start_packets = 4;
constexpr Duration tolerated_stall = 8ms;

// The queue to hold: enough to ride out a late timer, and little enough for a shallow switch.
constexpr Bytes target_queue_bytes = 256 * kibibyte;
constexpr Duration shortest_target = 150us;
constexpr Duration longest_target = 600us;
constexpr Duration correction_time = 8ms;
constexpr Duration capacity_memory = 8ms;

constexpr double first_growth = 0.02;
constexpr double fastest_growth = 0.5;

constexpr double random_loss = 0.05;
constexpr double overflow_loss = 0.02;
constexpr double loss_memory_packets = 256;

constexpr Duration longest_contested_target = 20ms;
constexpr Duration contest_memory = 300ms;
constexpr Duration base_lifetime = 10s;

/// More than a bad cable would lose by chance: three standard deviations above its mean.
bool beyond_random_loss(const Round& round) {
    const double expected = random_loss * static_cast<double>(round.packets);
    return static_cast<double>(round.lost) > expected + 3 * std::sqrt(expected) + 1;
}

double weight_of(Duration length, Duration memory) {
    return std::clamp(to_seconds(length) / to_seconds(memory), 0.0, 1.0);
}

}  // namespace

CongestionControl::CongestionControl(Rate link_speed)
    : rate_(link_speed > Rate{} ? link_speed : assumed_link_speed), capacity_(rate_), growth_(first_growth) {}

Rate CongestionControl::allowed_rate() const {
    return std::max(std::min(rate_, grant_.value_or(rate_)), lowest_rate);
}

Duration CongestionControl::own_queue_target() const {
    return scaled(std::clamp(target_queue_bytes / capacity_, shortest_target, longest_target), depth_);
}

Duration CongestionControl::queue_target() const {
    return std::max(own_queue_target() + packet_size_ / capacity_, contested_target_);
}

Pacer::Pace CongestionControl::pace() const {
    const Duration queue = own_queue_target();
    return {.rate = draining_rounds_ > 1 ? allowed_rate() / 2 : allowed_rate(),
            .burst = queue / 3,
            .catch_up = queue};
}

Bytes CongestionControl::window() const {
    const Bytes least = start_packets * packet_size_;
    const Bytes bound = least + allowed_rate() * (base_round_trip() + queue_target() + tolerated_stall);
    return starting_ ? std::min(bound, least + start_growth_) : bound;
}

void CongestionControl::on_delivered(Bytes size, Bytes in_flight) {
    if (starting_ && 2 * (in_flight + size) >= window()) start_growth_ += size;
}

void CongestionControl::on_round_trip(Duration sample, Instant now) {
    if (sample <= base_round_trip() + own_queue_target() / 8) base_seen_at_ = now;
    if (!base_round_trip_) base_seen_at_ = now;
    base_round_trip_ = std::min(sample, base_round_trip_.value_or(sample));
}

void CongestionControl::on_round(const Round& round, Instant now) {
    learn_from_loss(round);
    const Duration queue = round.round_trip - base_round_trip();
    const Rate delivered = std::clamp(round.delivered, lowest_rate, allowed_rate() * 1.5);
    // What a bad cable loses was carried too.
    const Rate offered = delivered / (1 - std::min(loss_, random_loss));
    const bool overflowing = beyond_random_loss(round);
    const bool queued = queue > (starting_ ? queue_target() : queue_target() / 2);
    // A few packets that were free to leave say nothing about the rate, however late they are.
    const bool loaded = round.held_back || round.packets > start_packets;
    congested_ = loaded && (overflowing || round.marked > 0 || queued);

    if (congested_ && starting_) {
        starting_ = false;
        rate_ = capacity_ = offered;
    }
    if (overflowing) {
        rate_ = capacity_ = std::clamp(delivered, allowed_rate() * 0.5, allowed_rate()) * 0.95;
    } else if (round.marked > 0) {
        const double marked =
            std::min(1.0, static_cast<double>(round.marked) / static_cast<double>(round.packets));
        rate_ = capacity_ = std::min(allowed_rate(), offered) * (1 - marked / 8);
    } else if (congested_ && (round.held_back || offered > capacity_ / 2 || queue > 4 * queue_target())) {
        hold_own_against_others(round, queue);
        follow_queue(round, queue, offered);
    } else if (round.held_back) {
        grow(round, offered);
    }
    if (congested_) growth_ = first_growth;
    contested_target_ = scaled(contested_target_, 1 - weight_of(round.length, contest_memory));
    recheck_base(round, now);
}

/// Loss that persists may be a buffer that is shallower than the queue we aim for. Aiming lower costs a bad
/// cable next to nothing.
void CongestionControl::learn_from_loss(const Round& round) {
    const auto packets = static_cast<double>(round.packets);
    loss_ += (static_cast<double>(round.lost) - loss_ * packets) / std::max(packets, loss_memory_packets);
    if (round.lost > 0 && loss_ > overflow_loss) {
        depth_ = std::max(depth_ * 0.8, 0.1);
        contested_target_ = scaled(contested_target_, 0.8);
    } else {
        depth_ = std::min(depth_ + 0.005, 1.0);
    }
}

/// Alone, backing off shortens the queue and costs no throughput. If throughput falls and the queue stays,
/// someone else keeps it full, and a share goes only to those who queue too.
void CongestionControl::hold_own_against_others(const Round& round, Duration queue) {
    const Rate port_rate = capacity_ * (round.port_delivered / std::max(round.delivered, lowest_rate));
    port_peak_ = std::max(port_peak_, port_rate);
    if (queue > queue_target() && port_rate < port_peak_ * 0.6) {
        contested_target_ = std::min(scaled(queue, 1.6), longest_contested_target);
        port_peak_ = port_rate;
    }
}

void CongestionControl::follow_queue(const Round& round, Duration queue, Rate offered) {
    capacity_ += (offered - capacity_) * weight_of(round.length, capacity_memory);
    const Duration horizon = std::max({correction_time, 4 * round.round_trip, 2 * round.length});
    rate_ =
        capacity_ * (1 + std::clamp(to_seconds(queue_target() - queue) / to_seconds(horizon), -0.25, 0.1));
}

void CongestionControl::grow(const Round& round, Rate offered) {
    if (offered > capacity_)
        capacity_ += (offered - capacity_) * weight_of(round.length, capacity_memory / 2);
    // A rate that is far ahead of what has been delivered, or of the grant, would be untested.
    const Rate ceiling = std::min(capacity_ * 2, grant_.value_or(capacity_ * 2) * 1.1);
    rate_ = std::min(rate_ * (1 + growth_), ceiling);
    growth_ = std::min(growth_ * 1.5, fastest_growth);
}

/// A base round trip that has not been seen for long may be out of date. Drain our queue, and take it anew.
void CongestionControl::recheck_base(const Round& round, Instant now) {
    if (now - base_seen_at_ < base_lifetime) {
        draining_rounds_ = 0;
    } else if (draining_rounds_ == 0) {
        draining_rounds_ = 3;
    } else if (--draining_rounds_ == 1) {
        base_round_trip_ = round.round_trip;
        base_seen_at_ = now;
    }
}

}  // namespace braid::transport
