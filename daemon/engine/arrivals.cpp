#include "daemon/engine/arrivals.hpp"

#include <cstring>

namespace braid::engine {

void Arrivals::claim(StreamTable& streams) {
    StreamEntry* entry = nullptr;
    for (const auto& [association, frame] : frames_) {
        if (!entry || entry->id != frame.stream || entry->association.get() != association) {
            entry = association->find(frame.stream);
        }
        if (!entry) continue;
        transport::Stream& stream = entry->stream;
        if (!stream.admit(frame)) {
            streams.touch(*entry);
            continue;
        }
        // A resent range may be cut differently, so parts of it can be there already.
        for (Range rest{frame.offset.value, frame.offset.value + frame.payload.size()}; !rest.empty();) {
            const Range range = stream.claim_arrival(rest);
            if (range.empty()) break;
            placements_.push_back({entry, range, frame.payload.data() + (range.begin - frame.offset.value),
                                   stream.memory().receive.at(range.begin)});
            rest.begin = range.end;
        }
    }
    frames_.clear();
}

void Arrivals::place() const {
    for (const Placement& placement : placements_)
        std::memcpy(placement.to, placement.from, placement.range.size());
}

void Arrivals::commit(StreamTable& streams) {
    for (const Placement& placement : placements_) {
        StreamEntry& entry = *placement.entry;
        entry.stream.commit_arrival(placement.range);
        streams.count_received(entry, placement.range.size());
    }
    placements_.clear();
}

}  // namespace braid::engine
