// Turns a path's acknowledgements into one measurement every few milliseconds.
#pragma once

#include <array>
#include <optional>

#include "base/rate.hpp"

namespace braid::transport {

struct Round {
    Duration length{};
    Duration queue{};  ///< The lowest of the last few samples: a stall delays some, a queue delays all.
    Rate delivered;
    std::size_t packets = 0;
    std::size_t lost = 0;
    std::size_t marked = 0;
    bool held_back = false;  ///< There was more to send than the path was allowed.
};

class Rounds {
public:
    /// Traffic begins after a pause, and its first acknowledgement cannot come before `earliest_ack`.
    void begin(Instant earliest_ack);

    void on_held_back() { round_.held_back = true; }
    void on_marks(std::size_t marks) { round_.marked += marks; }
    void on_packets(std::size_t count, Bytes size, bool delivered);

    /// Returns the round that this sample ends, if any. `pausing`: nothing is in flight or waiting.
    std::optional<Round> on_sample(Duration queue, Duration base_round_trip, bool pausing, Instant now);

private:
    struct Sample {
        Instant at{};
        Duration queue{};
        Bytes delivered = 0;
    };

    Round round_;
    Bytes delivered_ = 0;
    Sample anchor_;  ///< Rates are measured between the least delayed samples of successive rounds.
    std::array<Sample, 4> latest_;
    std::size_t samples_ = 0;
    Instant first_sample_at_{};
};

}  // namespace braid::transport
