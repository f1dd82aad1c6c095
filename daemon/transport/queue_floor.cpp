#include "daemon/transport/queue_floor.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace braid::transport {
namespace {

/// Enough to even out jitter, and over before our own queue is back.
constexpr int samples_per_reading = 4;
constexpr Duration longest_reading = 2ms;

/// The rate stands still for a round trip after a rest.
constexpr int round_trips_between_rests = 4;
/// Above a floor, a rest is time lost.
constexpr int rests_between_rests = 20;
constexpr Duration high_reading = 1ms;

}  // namespace

bool QueueFloor::take_tick(Instant cluster_time, Duration round_trip) {
    const std::int64_t number = cluster_time.time_since_epoch() / tick;
    // A correction of the clock may show the last tick's predecessor again.
    if (number == last_tick_ || number == last_tick_ - 1) return false;
    last_tick_ = number;
    const Duration least = std::max(round_trips_between_rests * round_trip,
                                    high_readings_ > 1 ? rests_between_rests * last_rest_ : 0ns);
    // Powers of two, so that paths with different intervals still rest together.
    const std::uint64_t ticks = std::bit_ceil(static_cast<std::uint64_t>(least / tick) + 1);
    return static_cast<std::uint64_t>(number) % ticks == 0 && rest_began_at_ == never;
}

void QueueFloor::begin_rest(Duration length, Instant now) {
    last_rest_ = length;
    rest_began_at_ = now;
    total_ = {};
    samples_ = 0;
}

bool QueueFloor::on_sample(Instant sent_at, Duration queue, Duration explained) {
    if (sent_at < rest_began_at_) return passed_at_ = sent_at + queue, false;
    if (samples_++ == 0) {
        first_sent_at_ = sent_at;
        gap_ = std::max(sent_at + queue - passed_at_, 0ns);
    }
    total_ += queue - std::min(queue, explained);
    if (samples_ < samples_per_reading && sent_at - first_sent_at_ < longest_reading) return false;

    rest_began_at_ = never;
    // A rest that left no gap was too short for our own queue, as when the link has just got slower.
    const Duration reading = std::min(total_ / samples_, std::max(2 * gap_, value_));
    high_readings_ = reading > high_reading ? std::min(high_readings_ + 1, 2) : 0;
    // A floor that comes or goes is believed at once. One that swings is averaged.
    const bool swings = reading < 4 * value_ && value_ < 4 * reading;
    value_ = swings ? (value_ + reading) / 2 : reading;
    return true;
}

}  // namespace braid::transport
