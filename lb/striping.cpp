#include "lb/striping.hpp"

#include <algorithm>

namespace braid::lb {
namespace {

/// Estimates closer than this are not told apart, so that like paths never wait for each other.
constexpr Duration tie = 20us;
constexpr Duration urgent_tie = 500us;

/// In whole packets, since a packet cannot be spread over paths.
Bytes delivered_within(const PathEstimate& path, Duration time, Bytes backlog) {
    const Bytes packet = std::min(path.packet_payload, backlog);
    return path.rate * (time - path.queue_delay - path.one_way_delay) / packet * packet;
}

}  // namespace

std::size_t packets_worth_taking(const PathEstimate& path, std::span<const PathEstimate> others,
                                 Bytes backlog, std::size_t most) {
    const Bytes packets_waiting = (backlog + path.packet_payload - 1) / path.packet_payload;
    std::size_t packets = std::min<Bytes>(most, packets_waiting);
    for (; packets > 0; --packets) {
        const Duration landing = path.time_to_deliver(std::min(packets * path.packet_payload, backlog));
        Bytes done_without_last = (packets - 1) * path.packet_payload;
        for (const PathEstimate& other : others)
            done_without_last += delivered_within(other, landing - tie, backlog);
        if (done_without_last < backlog) break;
    }
    return packets;
}

bool among_quickest(const PathEstimate& path, std::span<const PathEstimate> others) {
    const auto landing = [](const PathEstimate& any) { return any.time_to_deliver(any.packet_payload); };
    return std::ranges::none_of(
        others, [&](const PathEstimate& other) { return landing(other) + urgent_tie < landing(path); });
}

bool much_slower(const PathEstimate& path, std::span<const PathEstimate> others) {
    return std::ranges::any_of(others, [&](const PathEstimate& other) { return other.rate > path.rate * 2; });
}

}  // namespace braid::lb
