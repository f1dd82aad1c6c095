#pragma once

#include <array>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>

#include "cli/cp/pieces.hpp"

namespace braid::cp {

/// Two buffers between the thread that fills them and the one that empties them, so that the disk and the
/// network work at the same time. `Note` goes with a buffer.
template <class Note>
class BufferQueue {
public:
    struct Filled {
        std::span<const std::byte> bytes;
        Note note;
    };

    /// Waits for a free buffer, of max_buffer_bytes. Empty once the queue is closed.
    std::span<std::byte> reserve() {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return closed_ || pushed_ - popped_ < depth; });
        if (closed_) return {};
        return {memory_.get() + pushed_ % depth * max_buffer_bytes, max_buffer_bytes};
    }
    /// `bytes` lie in the buffer that was reserved.
    void push(std::span<const std::byte> bytes, Note note = {}) {
        change([&] { filled_.at(pushed_++ % depth) = {bytes, note}; });
    }

    /// Waits for the oldest. Nothing once the queue is closed and empty.
    std::optional<Filled> front() {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return closed_ || popped_ < pushed_; });
        if (popped_ == pushed_) return std::nullopt;
        return filled_.at(popped_ % depth);
    }
    void pop() {
        change([&] { ++popped_; });
    }

    void close() {
        change([&] { closed_ = true; });
    }

private:
    static constexpr std::size_t depth = 2;

    void change(auto action) {
        const std::lock_guard lock(mutex_);
        action();
        changed_.notify_all();
    }

    /// Not zeroed, so a small copy touches little of it.
    std::unique_ptr<std::byte[]> memory_ =
        std::make_unique_for_overwrite<std::byte[]>(depth * max_buffer_bytes);
    std::mutex mutex_;
    std::condition_variable changed_;
    std::array<Filled, depth> filled_{};
    std::size_t pushed_ = 0;
    std::size_t popped_ = 0;
    bool closed_ = false;
};

}  // namespace braid::cp
