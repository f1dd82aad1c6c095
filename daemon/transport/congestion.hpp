// How fast a path may send. docs/architecture.md explains the policy.
#pragma once

#include <optional>

#include "daemon/transport/pacer.hpp"
#include "daemon/transport/rounds.hpp"

namespace braid::transport {

/// Paces at the measured delivery rate, nudged so as to hold a short queue at the bottleneck. The window
/// is only a bound, wide enough that a stall of the receiver does not stop the sender.
class CongestionControl {
public:
    explicit CongestionControl(Rate link_speed = {});

    void set_path(Bytes packet_size, Duration base_round_trip);
    /// The path's shares of the receiver's port and of our own, where other peers contend for them.
    void set_grant(std::optional<Rate> grant) { set_ration(grant_, grant); }
    void set_share(std::optional<Rate> share) { set_ration(share_, share); }
    /// Its lane carries nothing but steady bulk, so the workers at both ends nap long.
    void set_steady(bool steady) { steady_ = steady; }

    /// How much longer a lone large packet took than a small one: a first sign of a slow link.
    void on_large_probe(Bytes size, Duration delay);
    /// The same of any packet, which may have queued too.
    void on_packet_delay(Bytes size, Duration delay);
    /// `in_flight` is without them.
    void on_delivered(Bytes size, Bytes in_flight);
    /// Returns how long the path should now rest; mostly zero.
    Duration on_round(const Round& round, Instant now);

    [[nodiscard]] Pacer::Pace pace() const;
    [[nodiscard]] Bytes window() const;

    /// What the path is believed to carry. Until measured(), a guess from the link's reported speed down.
    [[nodiscard]] Rate capacity() const { return std::min(capacity_, allowed_rate()); }
    [[nodiscard]] bool measured() const { return !starting_; }
    /// It is known to be fast, has its ports to itself, and has met neither a shallow buffer nor marks.
    [[nodiscard]] bool bears_long_bursts() const;
    [[nodiscard]] bool granted() const { return grant_.has_value(); }
    [[nodiscard]] bool held_by_grant() const { return grant_ && *grant_ < rate_ * 1.1; }
    /// As last measured with no other peer contending for its ports, or zero.
    [[nodiscard]] Rate rate_alone() const { return rate_alone_; }
    [[nodiscard]] double loss() const { return loss_; }
    /// What the path says to whoever shares out a port.
    [[nodiscard]] bool congested() const { return congested_ || shared_queue_; }

private:
    [[nodiscard]] bool rationed() const { return grant_ || share_; }
    [[nodiscard]] Rate allowed_rate() const;
    [[nodiscard]] Duration own_queue_target() const;
    [[nodiscard]] bool shows_rival(Duration others_queue) const;
    [[nodiscard]] Duration queue_target() const;

    void set_ration(std::optional<Rate>& ration, std::optional<Rate> rate);
    void adjust_depth(const Round& round);
    bool shows_queue(const Round& round);
    [[nodiscard]] bool large_enough(const Round& round) const;
    void revise_guess(const Round& round, Rate carried);
    void end_start(const Round& round, Rate carried);
    void follow_queue(const Round& round, Rate carried);
    void grow(const Round& round, Rate carried);
    Duration begin_rest(const Round& round, Instant now);
    void learn_from_rest(const Round& round);

    Rate rate_;
    Rate capacity_;
    Rate rate_alone_;
    std::optional<Rate> grant_;
    std::optional<Rate> share_;
    std::optional<Rate> lowest_ration_;  ///< Since the last round, or the last leap that was taken up.

    Bytes packet_size_ = 1500;
    Duration base_round_trip_{};
    double growth_;
    Bytes timed_size_ = 0;
    Duration packet_time_{};  ///< What the largest packet takes with no queue, over all hops.
    bool congested_ = false;
    bool shared_queue_ = false;
    int late_rounds_ = 0;

    bool starting_ = true;
    Bytes start_growth_ = 0;

    double loss_ = 0;
    double depth_ = 1;  ///< Scales the queue that we aim for.

    Instant marked_until_{};
    bool steady_ = false;
    bool meets_marks_ = false;

    Instant next_rest_at_{};
    int rounds_to_watch_ = 0;
    Duration lowest_since_rest_{};
    Duration others_queue_{};  ///< What stays when we rest.
};

}  // namespace braid::transport
