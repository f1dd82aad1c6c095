#include "daemon/engine/association.hpp"

namespace braid::engine {
namespace {

constexpr Bytes brief_bytes = 4 * kibibyte;
/// A flow that runs dry for a moment may make up this much of the share that it missed.
constexpr double missed_bytes_kept = 256 * kibibyte;
/// Beyond this a double would no longer count single packets of a heavy flow.
constexpr double largest_virtual_time = 1e12;

}  // namespace

bool Association::recount(StreamEntry& entry) {
    if (!entry.flow) return false;
    Flow& flow = *entry.flow;
    const Bytes fresh = entry.stream.fresh_bytes();
    const Bytes before = std::exchange(entry.counted_fresh_bytes, fresh);
    const Bytes flow_before = std::exchange(flow.fresh_bytes, flow.fresh_bytes + fresh - before);
    if (flow_before == 0 && flow.fresh_bytes > 0) flows_with_fresh.push_back(&flow);
    if (flow_before > 0 && flow.fresh_bytes == 0) std::erase(flows_with_fresh, &flow);

    if (before == 0 && fresh <= brief_bytes) {
        flow.brief.offer(entry);
    } else if (!entry.queued_brief) {
        flow.fresh.offer(entry);
    }
    return fresh > before;
}

Bytes Association::sendable(Instant now) const {
    Bytes total = 0;
    for (const Flow* flow : flows_with_fresh) total += flow->bucket.allowed(flow->fresh_bytes, now);
    return total;
}

Instant Association::next_sendable_at() const {
    Instant earliest = never;
    for (const Flow* flow : flows_with_fresh) earliest = std::min(earliest, flow->bucket.ready_at());
    return earliest;
}

Association::FreshClaim Association::claim_fresh(Bytes most, bool receiver_contended, Instant now) {
    Flow* next = nullptr;
    bool we_weigh = false;
    bool they_weigh = true;
    for (Flow* flow : flows_with_fresh) {
        we_weigh |= flow->application->sending.weight != 1;
        they_weigh &= flow->their_terms.weight > 0;
        if (now >= flow->bucket.ready_at() && (!next || flow->virtual_time < next->virtual_time)) next = flow;
    }
    assert(next);
    StreamEntry& entry = next->take_stream();
    const Range range = entry.stream.claim_fresh(next->bucket.allowed(most, now));
    next->bucket.take(range.size(), now);
    recount(entry);

    const double weight =
        they_weigh && (receiver_contended || !we_weigh) ? next->their_terms.weight : next->sending.weight;
    const double start = std::max(next->virtual_time, virtual_time - missed_bytes_kept / weight);
    next->virtual_time = start + static_cast<double>(range.size()) / weight;
    virtual_time = std::max(virtual_time, start);
    if (virtual_time > largest_virtual_time) {
        for (auto& [tags, flow] : flows)
            flow.virtual_time = std::max(flow.virtual_time - virtual_time, -largest_virtual_time);
        virtual_time = 0;
    }
    return {&entry, range};
}

}  // namespace braid::engine
