#include "daemon/transport/rounds.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace braid::transport {
namespace {

constexpr Duration shortest_round = 2ms;
constexpr std::size_t fewest_samples = 3;

}  // namespace

void Rounds::begin(Instant sent_at, Duration queue) {
    anchor_ = {sent_at, queue, delivered_};
    samples_ = 0;
}

void Rounds::on_delivered(std::size_t packets, Bytes size) {
    round_.packets += packets;
    delivered_ += size;
}

void Rounds::on_lost(Instant sent_at) {
    ++round_.packets;
    ++round_.lost;
    if (std::exchange(lost_burst_sent_at_, sent_at) != sent_at) ++round_.lossy_bursts;
}

std::size_t Rounds::on_found(std::size_t packets) {
    const std::size_t recent = std::min(packets, round_.lost);
    round_.lost -= recent;
    return packets - recent;
}

void Rounds::on_sample(Instant sent_at, Duration queue, Instant now) {
    if (samples_++ == 0) first_sample_at_ = now;
    std::shift_right(latest_.begin(), latest_.end(), 1);
    latest_.front() = {sent_at, queue, delivered_};
}

void Rounds::shift_queue(Duration shift) {
    anchor_.queue += shift;
    samples_ = 0;
}

std::optional<Round> Rounds::take(Duration unqueued_round_trip, bool pausing, Instant now) {
    if (samples_ == 0) return std::nullopt;
    const bool long_enough =
        now - first_sample_at_ >= std::max(shortest_round, unqueued_round_trip + latest_.front().queue);
    if (!pausing && (samples_ < fewest_samples || !long_enough)) return std::nullopt;

    // Only the later half counts: after a pause, the first packets meet no queue however fast they are sent.
    const std::size_t recent = std::min(latest_.size(), (std::exchange(samples_, 0) + 1) / 2);
    const Sample best = std::ranges::min(std::span(latest_).first(recent), {}, &Sample::queue);
    round_.length = std::max<Duration>(best.passed_at() - anchor_.passed_at(), 1us);
    round_.queue = best.queue;
    round_.delivered = Rate::of(best.delivered - anchor_.delivered, round_.length);
    round_.sent = Rate::of(best.delivered - anchor_.delivered, best.sent_at - anchor_.sent_at);
    anchor_ = best;
    return std::exchange(round_, {});
}

}  // namespace braid::transport
