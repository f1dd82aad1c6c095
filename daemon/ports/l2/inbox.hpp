#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "daemon/worker/port.hpp"
#include "ipc/descriptor.hpp"

namespace braid::ports {

/// The datagrams for one lane that came in on another lane's queue. It copies them, so that each queue's
/// buffers stay with one thread. No call blocks or takes a lock.
class Inbox {
public:
    /// Throws std::runtime_error.
    explicit Inbox(std::size_t max_payload_bytes);

    [[nodiscard]] std::size_t capacity() const { return slots_.size(); }

    // For any thread.

    /// False if it is too large or the inbox is full. It is then lost, as in a NIC's ring.
    bool put(const engine::Datagram& datagram);
    /// To be called after a run of put().
    void wake_owner();

    // For the lane's own thread.

    /// Returns how many it wrote. They stay valid until release().
    std::size_t take(std::span<engine::Datagram> datagrams);
    void release();

    /// Until release(), the descriptor is readable once a datagram waits.
    void watch();
    [[nodiscard]] int descriptor() const { return event_.get(); }

private:
    static constexpr std::size_t cache_line_bytes = 64;

    struct alignas(cache_line_bytes) Slot {
        /// Datagrams are numbered from the start. This is n while the slot is free for the n-th, and n + 1
        /// once it holds that.
        std::atomic<std::uint64_t> turn;
        engine::Datagram datagram;
    };

    [[nodiscard]] std::size_t index_of(std::uint64_t number) const { return number & (slots_.size() - 1); }
    [[nodiscard]] bool has_arrived(std::uint64_t number) const;

    std::size_t payload_bytes_;
    std::vector<Slot> slots_;
    std::unique_ptr<std::byte[]> payloads_;
    ipc::Descriptor event_;

    alignas(cache_line_bytes) std::atomic<std::uint64_t> next_to_put_ = 0;
    std::atomic<bool> wants_wake_ = false;

    alignas(cache_line_bytes) std::uint64_t next_to_take_ = 0;
    std::uint64_t next_to_release_ = 0;
    bool watched_ = false;
};

}  // namespace braid::ports
