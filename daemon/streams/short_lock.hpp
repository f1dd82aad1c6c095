#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "base/spin.hpp"
#include "base/time.hpp"

namespace braid::engine {

struct LockUsage {
    std::uint64_t acquisitions = 0;
    Duration held{};
    Duration waited{};
};

/// For sections of about a microsecond. A waiter spins for a few of those, and sleeps only if the holder has
/// lost its core.
class ShortLock {
public:
    /// Before any use. Without a clock, it only counts acquisitions.
    void time_with(ReadClock read_clock) { read_clock_ = read_clock; }

    void lock() {
        if (!mutex_.try_lock()) wait();
        taken_.store(true, std::memory_order_relaxed);
        ++usage_.acquisitions;
        if (read_clock_) taken_at_ = read_clock_();
    }

    void unlock() {
        if (read_clock_) usage_.held += read_clock_() - taken_at_;
        taken_.store(false, std::memory_order_relaxed);
        mutex_.unlock();
    }

    [[nodiscard]] LockUsage usage() {
        const std::lock_guard guard(mutex_);
        return usage_;
    }

private:
    static constexpr int most_spins = 500;

    void wait() {
        const Instant began = read_clock_ ? read_clock_() : Instant{};
        int spins = 0;
        for (; spins < most_spins && (taken_.load(std::memory_order_relaxed) || !mutex_.try_lock()); ++spins)
            spin_once();
        if (spins == most_spins) mutex_.lock();
        if (read_clock_) usage_.waited += read_clock_() - began;
    }

    std::mutex mutex_;
    std::atomic<bool> taken_ = false;  ///< A hint, which waiters can read without taking the cache line.
    ReadClock read_clock_ = nullptr;
    Instant taken_at_{};
    LockUsage usage_;
};

}  // namespace braid::engine
