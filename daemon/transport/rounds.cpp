#include "daemon/transport/rounds.hpp"

#include <algorithm>
#include <utility>

namespace braid::transport {
namespace {

constexpr Duration shortest_round = 2ms;
constexpr std::size_t fewest_samples = 3;

}  // namespace

void Rounds::begin(Instant earliest_ack, Bytes port_delivered) {
    anchor_ = {.at = earliest_ack, .delivered = delivered_, .port_delivered = port_delivered};
    samples_ = 0;
}

void Rounds::on_packet(Bytes size, bool delivered) {
    ++round_.packets;
    if (delivered) {
        delivered_ += size;
    } else {
        ++round_.lost;
    }
}

std::optional<Round> Rounds::on_sample(Duration round_trip, Bytes port_delivered, bool pausing, Instant now) {
    if (samples_ == 0) first_sample_at_ = now;
    std::shift_right(latest_.begin(), latest_.end(), 1);
    latest_.front() = {now, round_trip, delivered_, port_delivered};
    ++samples_;
    const bool complete =
        samples_ >= fewest_samples && now - first_sample_at_ >= std::max(shortest_round, round_trip);
    if (!complete && !pausing) return std::nullopt;

    // Only the later half counts: after a pause, the first packets meet no queue however fast they are sent.
    const std::size_t recent = std::min(latest_.size(), (std::exchange(samples_, 0) + 1) / 2);
    const Sample best =
        *std::ranges::min_element(latest_.begin(), latest_.begin() + recent, {}, &Sample::round_trip);
    round_.length = best.at - anchor_.at;
    round_.round_trip = best.round_trip;
    round_.delivered = Rate::of(best.delivered - anchor_.delivered, round_.length);
    round_.port_delivered = Rate::of(best.port_delivered - anchor_.port_delivered, round_.length);
    anchor_ = best;
    return std::exchange(round_, {});
}

}  // namespace braid::transport
