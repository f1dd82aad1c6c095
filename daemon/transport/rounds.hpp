// Turns a path's acknowledgements into one measurement every few milliseconds.
#pragma once

#include <array>
#include <optional>

#include "base/rate.hpp"

namespace braid::transport {

struct Round {
    Duration length{};
    Duration queue{};  ///< The lowest of the last few samples: a stall delays some, a queue delays all.
    Rate delivered;    ///< By the receiver's clock, so acknowledgements that come in a bunch do not raise it.
    Rate sent = delivered;  ///< The same bytes.
    std::size_t packets = 0;
    std::size_t lost = 0;
    std::size_t lossy_bursts = 0;
    std::size_t marked = 0;
    bool held_back = false;  ///< There was more to send than the path was allowed.
};

class Rounds {
public:
    /// Rates are measured from here on: after a pause, or from a packet that met `queue`.
    void begin(Instant sent_at, Duration queue = {});

    void on_held_back() { round_.held_back = true; }
    void on_marks(std::size_t marks) { round_.marked += marks; }
    void on_delivered(std::size_t packets, Bytes size);
    void on_lost(Instant sent_at);
    /// Packets that were taken for lost have arrived. Returns how many of them earlier rounds had counted.
    std::size_t on_found(std::size_t packets);
    /// Of the newest packet that has been delivered.
    void on_sample(Instant sent_at, Duration queue, Instant now);

    /// From now on, the same queue reads so much higher.
    void shift_queue(Duration shift);

    /// The round, if it is over. `pausing`: nothing is in flight or waiting.
    std::optional<Round> take(Duration unqueued_round_trip, bool pausing, Instant now);

private:
    struct Sample {
        Instant sent_at{};
        Duration queue{};
        Bytes delivered = 0;

        /// Its arrival, less a constant.
        [[nodiscard]] Instant passed_at() const { return sent_at + queue; }
    };

    Round round_;
    Bytes delivered_ = 0;
    Sample anchor_;  ///< Rates are measured between the least delayed samples of successive rounds.
    std::array<Sample, 4> latest_;
    std::size_t samples_ = 0;
    Instant first_sample_at_{};
    Instant lost_burst_sent_at_{};
};

}  // namespace braid::transport
