#pragma once

#include <algorithm>
#include <functional>
#include <random>
#include <utility>
#include <vector>

#include "base/time.hpp"

namespace braid::sim {

/// The virtual clock, its events, and the one source of chance. A seed replays a run exactly.
class Timeline {
public:
    explicit Timeline(std::uint64_t seed) : random_(seed) {}

    [[nodiscard]] Instant now() const { return now_; }
    [[nodiscard]] std::uint64_t events_run() const { return events_made_ - events_.size(); }

    void at(Instant time, std::function<void()> action) {
        events_.push_back({std::max(time, now_), events_made_++, std::move(action)});
        std::ranges::push_heap(events_, later);
    }
    void after(Duration delay, std::function<void()> action) { at(now_ + delay, std::move(action)); }

    /// False if `limit` passed first.
    bool run_until(const std::function<bool()>& done, Duration limit) {
        const Instant end = now_ + limit;
        while (!done()) {
            if (events_.empty() || events_.front().time > end) {
                now_ = end;
                return false;
            }
            std::ranges::pop_heap(events_, later);
            const Event event = std::move(events_.back());
            events_.pop_back();
            now_ = event.time;
            event.action();
        }
        return true;
    }

    void run_for(Duration duration) {
        run_until([] { return false; }, duration);
    }

    std::uint64_t below(std::uint64_t limit) { return limit == 0 ? 0 : random_() % limit; }
    double fraction() { return static_cast<double>(random_() >> 11) * 0x1p-53; }
    bool chance(double probability) { return probability > 0 && fraction() < probability; }
    Duration up_to(Duration most) { return most == Duration{} ? most : scaled(most, fraction()); }

private:
    struct Event {
        Instant time;
        std::uint64_t order;
        std::function<void()> action;
    };

    static constexpr auto later = [](const Event& a, const Event& b) {
        return a.time != b.time ? a.time > b.time : a.order > b.order;
    };

    Instant now_{1s};
    std::vector<Event> events_;
    std::uint64_t events_made_ = 0;
    std::mt19937_64 random_;
};

}  // namespace braid::sim
