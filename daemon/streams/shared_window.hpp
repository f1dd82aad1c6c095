#pragma once

#include <optional>
#include <utility>

#include "daemon/streams/ring_window.hpp"

namespace braid::engine {

/// The daemon's side of an ipc::Window, with our own record of it, which the client could overwrite.
class SharedWindow {
public:
    void attach(ipc::Window& shared) { shared_ = &shared; }

    void show(const RingWindow& window) {
        show(window.whole() ? gate_.value_or(ipc::Window::whole_ring) : window.limit());
    }

    /// Holds the writer of a whole ring below a position, from the next show() on.
    void set_gate(std::optional<std::uint64_t> gate) { gate_ = gate; }
    [[nodiscard]] std::optional<std::uint64_t> gate() const { return gate_; }

    /// Has an empty ring go on from its first page.
    void rewind(RingMemory& ring, std::uint64_t head) {
        ring.shift = (0 - (head & ~(ring.page_size - 1))) & (ring.size - 1);
        shared_->shift.store(static_cast<std::uint32_t>(ring.shift));
    }

    /// Whether the limit has risen since the last call.
    [[nodiscard]] bool take_rise() { return std::exchange(risen_, false); }

    /// Stops the writer at `written`, and returns how far it had already claimed the ring.
    [[nodiscard]] std::uint64_t stop_writer(std::uint64_t written) {
        show(written);
        return std::max(written, shared_->claimed.load());
    }

    /// Grants or refuses a new hold, and returns the position that the client needs.
    [[nodiscard]] std::uint64_t hear_client(RingWindow& window) {
        show(window);
        const std::uint32_t hold = shared_->hold.load();
        if (!window.freeing() && std::exchange(heard_hold_, hold) != hold &&
            !window.hold((hold & ipc::Window::pinned) != 0))
            shared_->refused_hold.store(hold);
        return shared_->needed.load();
    }

private:
    void show(std::uint64_t limit) {
        if (limit == shown_limit_) return;
        risen_ |= limit > std::exchange(shown_limit_, limit);
        shared_->limit.store(limit);
    }

    ipc::Window* shared_ = nullptr;
    std::uint64_t shown_limit_ = ipc::Window::whole_ring;
    std::optional<std::uint64_t> gate_;
    std::uint32_t heard_hold_ = 0;
    bool risen_ = false;
};

}  // namespace braid::engine
