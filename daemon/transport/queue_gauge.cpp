#include "daemon/transport/queue_gauge.hpp"

#include <algorithm>
#include <utility>

namespace braid::transport {
namespace {

/// Many rests long, and BBR's since its second version.
constexpr Duration base_lifetime = 5s;
constexpr Duration restored_lifetime = 60s;
constexpr double most_drift = 100e-6;

}  // namespace

Duration QueueGauge::measure(Duration round_trip, Duration one_way, Instant now) {
    if (expires_at_ == never) {
        base_.round_trip = round_trip;
        expires_at_ = now + base_lifetime;
    }
    if (round_trip < base_.round_trip) {
        raised_by_.round_trip -= std::min(raised_by_.round_trip, base_.round_trip - round_trip);
        raised_by_.one_way = std::min(raised_by_.one_way, raised_by_.round_trip);
        base_.round_trip = round_trip;
    }
    if (!shortest_ || round_trip < shortest_->round_trip) shortest_ = {round_trip, one_way};
    // Neither direction's queue can be negative, which pins down the clocks' offset as they drift. The way
    // back is empty far more often, so in doubt the clocks are taken to have drifted towards hiding our
    // queue.
    const Duration drift = scaled(now - std::exchange(measured_at_, now), most_drift);
    base_.one_way = std::clamp(base_.one_way - drift, one_way - (round_trip - base_.round_trip), one_way);
    return one_way - base_.one_way;
}

std::optional<Duration> QueueGauge::expire_base(Duration margin, Instant now) {
    if (!shortest_) return std::nullopt;
    const bool confirmed = shortest_->round_trip <= base_.round_trip + margin;
    // Packets that were on their way when the path changed are neither here nor there.
    if (!confirmed && now < expires_at_ - base_lifetime * 4 / 5) shortest_.reset();
    if (!confirmed && now < expires_at_) return std::nullopt;
    const Delays shortest = *std::exchange(shortest_, std::nullopt);
    expires_at_ = now + base_lifetime;
    if (confirmed) return std::nullopt;
    const Duration longer = shortest.round_trip - base_.round_trip;
    raised_by_ = {longer, std::clamp(shortest.one_way - base_.one_way, 0ns, longer)};
    base_ = {shortest.round_trip, base_.one_way + raised_by_.one_way};
    return raised_by_.one_way;
}

Duration QueueGauge::restore_base(Instant now) {
    base_ = {base_.round_trip - raised_by_.round_trip, base_.one_way - raised_by_.one_way};
    expires_at_ = now + restored_lifetime;
    return std::exchange(raised_by_, {}).one_way;
}

}  // namespace braid::transport
