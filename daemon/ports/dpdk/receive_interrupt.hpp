#pragma once

#include <cstdint>
#include <functional>
#include <utility>

namespace braid::ports {

/// Decides when a queue's interrupt is on, and whether a worker may rely on it. It is on only between
/// bursts. Drivers accept interrupts that then never come, so trust is earned by one and lost by a few
/// misses.
class ReceiveInterrupt {
public:
    static constexpr int tolerated_misses = 3;

    explicit ReceiveInterrupt(std::function<void(bool on)> turn) : turn_(std::move(turn)) {}

    void before_sleep() {
        if (state_ == State::off) {
            turn_(true);
            state_ = State::just_on;
        }
        slept_ = true;
    }

    /// Whether the next on_poll() is the first since a sleep, and so needs to know of a signal.
    [[nodiscard]] bool slept() const { return slept_; }

    /// `signalled` must have been read before the poll.
    void on_poll(bool signalled, bool found_frames) {
        const bool relied_on = std::exchange(slept_, false) && state_ == State::watching;
        if (signalled) {
            trust_ = tolerated_misses;
        } else if (found_frames && relied_on && trust_ > 0) {
            --trust_;
        }
        if (state_ == State::off) return;
        // Many NICs turn it off themselves as they signal.
        state_ = signalled || found_frames ? State::off : State::watching;
        if (state_ == State::off) turn_(false);
    }

    /// Another queue of the NIC has had one. This queue may get no frame for long, so that counts, but once.
    void vouch() {
        if (!std::exchange(vouched_, true)) trust_ = tolerated_misses;
    }

    [[nodiscard]] bool will_wake_us() const { return state_ == State::watching && trust_ > 0; }

private:
    /// A frame that came just before the interrupt was on raises none, so that takes one more poll.
    enum class State : std::uint8_t { off, just_on, watching };

    std::function<void(bool on)> turn_;
    State state_ = State::off;
    bool slept_ = false;
    bool vouched_ = false;
    int trust_ = 0;
};

}  // namespace braid::ports
