// Shares a receiving port between the peers that send to it.
#pragma once

#include <optional>
#include <vector>

#include "base/rate.hpp"

namespace braid::sched {

/// Every sender gets the same grant, the level. It sinks while the fastest sender and another meet a queue,
/// which leaves room for slower ones to grow, and rises otherwise. That ends in max-min shares without
/// knowing what the port can carry; its reported speed only gives the level a start.
class PortGrants {
public:
    static constexpr Duration lifetime = 100ms;

    /// One path's arrivals. Its owner keeps it at one address and calls forget() before dropping it.
    struct Sender {
        std::uint64_t peer = 0;
        bool listed = false;
        bool congested = false;
        Instant backlogged_at{};
        Bytes arrived = 0;  ///< In this period.
        Rate rate;
    };

    void set_link_speed(Rate speed) { link_speed_ = speed; }

    void on_data(Sender& sender, Bytes size, bool backlogged, bool congested, Instant now);
    void forget(Sender& sender);

    /// Empty while at most one peer has a backlog: its own congestion control is enough.
    [[nodiscard]] std::optional<Rate> grant() const { return level_; }

private:
    void admit(Sender& sender, Instant now);
    void end_period(Instant now);
    [[nodiscard]] bool contended() const;
    [[nodiscard]] Rate total_rate() const;

    std::vector<Sender*> senders_;
    std::optional<Rate> level_;
    double rise_ = 0;
    Rate link_speed_;
    Instant period_start_{};
};

}  // namespace braid::sched
