// Which path takes the next bytes. A path asks only when it could send now.
#pragma once

#include <span>

#include "base/rate.hpp"

namespace braid::lb {

struct PathEstimate {
    Rate rate;
    Duration queue_delay{};  ///< Until it has sent what it already took.
    Duration one_way_delay{};
    Bytes packet_payload = 1;

    [[nodiscard]] Duration time_to_deliver(Bytes bytes) const {
        return queue_delay + bytes / rate + one_way_delay;
    }
};

/// How many packets of `backlog`, up to `most`, the path should take: those that it lands before the other
/// paths would have finished anyway. The path that would land a packet first always takes one.
std::size_t packets_worth_taking(const PathEstimate& path, std::span<const PathEstimate> others,
                                 Bytes backlog, std::size_t most);

/// Whether the path may carry what holds up a stream: control frames and lost bytes.
bool among_quickest(const PathEstimate& path, std::span<const PathEstimate> others);

/// Whether another path is so much faster that this one gets little of a short message.
bool much_slower(const PathEstimate& path, std::span<const PathEstimate> others);

}  // namespace braid::lb
