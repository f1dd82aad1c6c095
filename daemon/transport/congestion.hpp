// How fast a path may send. docs/protocol.md explains the policy.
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

    void set_packet_size(Bytes size) { packet_size_ = size; }
    void set_grant(std::optional<Rate> grant) { grant_ = grant; }

    void on_delivered(Bytes size, Bytes in_flight);
    void on_round_trip(Duration sample, Instant now);
    void on_round(const Round& round, Instant now);

    [[nodiscard]] Pacer::Pace pace() const;
    [[nodiscard]] Bytes window() const;

    /// What the path is believed to carry. Until measured(), the link's reported speed.
    [[nodiscard]] Rate capacity() const { return std::min(capacity_, allowed_rate()); }
    [[nodiscard]] bool measured() const { return !starting_; }
    [[nodiscard]] Duration base_round_trip() const { return base_round_trip_.value_or(Duration{}); }
    [[nodiscard]] double loss() const { return loss_; }
    [[nodiscard]] bool congested() const { return congested_; }

private:
    [[nodiscard]] Rate allowed_rate() const;
    [[nodiscard]] Duration own_queue_target() const;
    [[nodiscard]] Duration queue_target() const;

    void learn_from_loss(const Round& round);
    void hold_own_against_others(const Round& round, Duration queue);
    void follow_queue(const Round& round, Duration queue, Rate offered);
    void grow(const Round& round, Rate offered);
    void recheck_base(const Round& round, Instant now);

    Rate rate_;
    Rate capacity_;
    std::optional<Rate> grant_;
    Bytes packet_size_ = 1500;
    double growth_;
    bool congested_ = false;

    bool starting_ = true;
    Bytes start_growth_ = 0;

    std::optional<Duration> base_round_trip_;
    Instant base_seen_at_{};
    int draining_rounds_ = 0;

    double loss_ = 0;
    double depth_ = 1;  ///< The share of the usual queue that the bottleneck's buffer seems to hold.

    Duration contested_target_{};
    Rate port_peak_;
};

}  // namespace braid::transport
