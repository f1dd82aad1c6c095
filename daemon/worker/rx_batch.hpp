#pragma once

#include "daemon/streams/stream_sets.hpp"

namespace braid::engine {

/// One burst of payload on its way from packet buffers to its offsets in the receive rings.
class RxBatch {
public:
    /// No lock needed. The association and the payload must last until place().
    void add(Association& association, const wire::DataFrame& frame, bool by_multicast);

    void claim(StreamSets::Access& access);
    /// With no set held.
    void place() const;
    void commit(StreamSets::Access& access);

private:
    /// Packets that follow on from each other in one stream, and so need only one claim.
    struct Run {
        Association* association;
        StreamId stream;
        Range range;
        bool push;
        bool message;
        bool by_multicast;
        std::size_t first_payload;
    };

    struct Claim {
        StreamEntry* entry;
        Range range;
        std::byte* to;
        std::size_t first_payload;
        Bytes skipped;  ///< Of its run, before `range`.
        bool by_multicast;
    };

    std::vector<std::span<const std::byte>> payloads_;
    std::vector<Run> runs_;
    std::vector<Claim> claims_;
};

}  // namespace braid::engine
