#pragma once

#include <algorithm>

#include "base/ids.hpp"
#include "base/time.hpp"

namespace braid::transport {

/// Whether a path may send runs: datagrams that the port joins, and the kernel or the NIC cuts apart. Some
/// garble those without an error. So a run of probes must be acknowledged first, and again after heavy loss.
class OffloadCheck {
public:
    static constexpr std::size_t probe_packets = 3;
    /// A run of larger ones could overflow a shallow buffer by itself.
    static constexpr std::size_t largest_probe_mtu = 1500;

    [[nodiscard]] bool trusted() const { return trusted_; }
    /// Probe after probe was lost, although each time a lone packet behind it arrived.
    [[nodiscard]] bool broken() const { return failures_ >= failures_until_broken; }
    /// The first probe is small, so as not to hold up a slow link's first message.
    [[nodiscard]] bool is_first_probe() const { return !probed_; }
    [[nodiscard]] Instant probe_due_at() const { return probe_due_at_; }

    void on_probe_sent() {
        probe_due_at_ = never;
        unsettled_ = probe_packets;
        arrived_ = 0;
    }

    void on_probe_packet(PacketNumber number, bool delivered, Instant now) {
        if (unsettled_ == 0) return;
        if (delivered) ++arrived_;
        if (--unsettled_ > 0) return;
        // A garbled run may keep its first packet.
        trusted_ = arrived_ > 1;
        failures_ = trusted_ ? 0 : std::min(failures_ + 1, failures_until_broken);
        probed_ |= trusted_;
        proven_below_ = number;
        losses_ = 0;
        quiet_until_ = now + least_interval;
        if (!trusted_) probe_due_at_ = now + (broken() ? retry_interval : first_pause * (1 << failures_));
    }

    /// Of any other packets. More than one at a time were a run.
    void on_packets(PacketNumber first, std::size_t count, bool delivered) {
        if (!trusted_ || first < proven_below_) return;
        if (delivered && count > 1) {
            proven_below_ = first;
            losses_ = 0;
        }
        if (!delivered && ++losses_ == losses_until_doubt && unsettled_ == 0) probe_due_at_ = quiet_until_;
    }

private:
    /// A cable that loses a third of its packets fails as many in a row once in 3,000 times.
    static constexpr int failures_until_broken = 6;
    static constexpr int losses_until_doubt = 8;
    static constexpr Duration least_interval = 100ms;
    /// Doubles, so that one overflow of a buffer does not take all the probes.
    static constexpr Duration first_pause = 1ms;
    static constexpr Duration retry_interval = 10s;

    bool trusted_ = false;
    bool probed_ = false;
    int failures_ = 0;
    Instant probe_due_at_{};
    Instant quiet_until_{};
    std::size_t unsettled_ = 0;
    std::size_t arrived_ = 0;
    PacketNumber proven_below_;
    int losses_ = 0;  ///< Since then.
};

}  // namespace braid::transport
