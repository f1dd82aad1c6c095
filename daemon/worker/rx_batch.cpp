#include "daemon/worker/rx_batch.hpp"

#include <cstring>

#include "daemon/worker/prefetch.hpp"

namespace braid::engine {

void RxBatch::add(Association& association, const wire::DataFrame& frame, bool by_multicast) {
    const std::uint64_t begin = frame.offset.value;
    const auto continues = [&](const Run& run) {
        return run.range.end == begin && run.stream == frame.stream && run.association == &association &&
               run.by_multicast == by_multicast;
    };
    // A push marks the end of a run, so nothing may follow it in one.
    if (runs_.empty() || runs_.back().push || !continues(runs_.back()))
        runs_.push_back({&association,
                         frame.stream,
                         {begin, begin},
                         false,
                         frame.message,
                         by_multicast,
                         payloads_.size()});
    runs_.back().range.end += frame.payload.size();
    runs_.back().push = frame.push;
    payloads_.emplace_back(frame.payload.data(), frame.payload.size());
}

void RxBatch::claim(StreamSets::Access& access) {
    for (const Run& run : runs_) {
        access.to(run.association->set);
        StreamEntry* entry = run.association->find(run.stream);
        if (!entry) continue;
        Stream& stream = entry->stream;
        if (!stream.admit(run.range, run.push, run.message)) {
            StreamSet::touch(*entry);
            continue;
        }
        // Parts of a resent range can be there already.
        for (Range rest = run.range; !rest.empty();) {
            const Range range = stream.claim_arrival(rest);
            if (range.empty()) break;
            claims_.push_back({entry, range, stream.memory().receive.at(range.begin), run.first_payload,
                               range.begin - run.range.begin, run.by_multicast});
            rest.begin = range.end;
        }
    }
    runs_.clear();
    if (claims_.empty()) payloads_.clear();
}

void RxBatch::place() const {
    for (const Claim& claim : claims_) {
        std::span<std::byte> space{claim.to, claim.range.size()};
        Bytes to_skip = claim.skipped;
        for (std::size_t index = claim.first_payload; !space.empty(); ++index) {
            const Bytes skipped = std::min(to_skip, payloads_[index].size());
            to_skip -= skipped;
            const std::span<const std::byte> from = payloads_[index].subspan(skipped);
            const std::span<std::byte> to = space.first(std::min(from.size(), space.size()));
            space = space.subspan(to.size());
            prefetch(space.first(std::min(to.size(), space.size())));
            std::memcpy(to.data(), from.data(), to.size());
        }
    }
}

void RxBatch::commit(StreamSets::Access& access) {
    for (const Claim& claim : claims_) {
        StreamSet& set = access.to(*claim.entry->set);
        claim.entry->stream.commit_arrival(claim.range);
        set.count_received(*claim.entry, claim.range.size(), claim.by_multicast);
    }
    claims_.clear();
    payloads_.clear();
}

}  // namespace braid::engine
