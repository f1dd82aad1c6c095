#include "daemon/transport/rounds.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace braid::transport {
namespace {

constexpr Duration shortest_round = 2ms;
constexpr std::size_t fewest_samples = 3;

}  // namespace

void Rounds::begin(Instant earliest_ack) {
    anchor_ = {.at = earliest_ack, .delivered = delivered_};
    samples_ = 0;
}

void Rounds::on_packets(std::size_t count, Bytes size, bool delivered) {
    round_.packets += count;
    if (delivered) {
        delivered_ += size;
    } else {
        round_.lost += count;
    }
}

std::optional<Round> Rounds::on_sample(Duration queue, Duration base_round_trip, bool pausing, Instant now) {
    if (samples_ == 0) first_sample_at_ = now;
    std::shift_right(latest_.begin(), latest_.end(), 1);
    latest_.front() = {now, queue, delivered_};
    ++samples_;
    const bool long_enough = now - first_sample_at_ >= std::max(shortest_round, base_round_trip + queue);
    if (!pausing && (samples_ < fewest_samples || !long_enough)) return std::nullopt;

    // Only the later half counts: after a pause, the first packets meet no queue however fast they are sent.
    const std::size_t recent = std::min(latest_.size(), (std::exchange(samples_, 0) + 1) / 2);
    const Sample best = std::ranges::min(std::span(latest_).first(recent), {}, &Sample::queue);
    round_.length = best.at - anchor_.at;
    round_.queue = best.queue;
    round_.delivered = Rate::of(best.delivered - anchor_.delivered, round_.length);
    anchor_ = best;
    return std::exchange(round_, {});
}

}  // namespace braid::transport
