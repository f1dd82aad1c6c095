#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "base/time.hpp"

namespace braid::tun {

inline constexpr std::size_t streams_per_peer = 8;

/// Gives each busy flow to a peer a stream of its own while there are enough, so that it waits neither for
/// another flow's lost bytes nor behind its queue. A flow keeps its stream while it is busy, and so its
/// order.
class FlowSpread {
public:
    static constexpr Duration idle_after = 500ms;

    /// `is_backed_up` is asked of each stream when a flow begins: a queue can outlast the flow that made it.
    template <class Predicate>
    std::size_t stream_for(std::size_t flow, Instant now, Predicate is_backed_up) {
        Slot& slot = slots_[flow % slots_.size()];
        if (slot.busy_until <= now) slot.stream = least_used(now, is_backed_up);
        slot.busy_until = now + idle_after;
        return slot.stream;
    }

private:
    struct Slot {
        Instant busy_until = Instant::min();
        std::size_t stream = 0;
    };

    /// The first of equals, so that the other rings are never touched and take no memory.
    template <class Predicate>
    [[nodiscard]] std::size_t least_used(Instant now, Predicate is_backed_up) const {
        std::array<std::size_t, streams_per_peer> flows{};
        for (std::size_t stream = 0; stream < flows.size(); ++stream)
            flows[stream] = is_backed_up(stream) ? 1 : 0;
        for (const Slot& slot : slots_) flows[slot.stream] += slot.busy_until > now ? 1 : 0;
        return static_cast<std::size_t>(std::ranges::min_element(flows) - flows.begin());
    }

    std::array<Slot, 1024> slots_{};
};

}  // namespace braid::tun
