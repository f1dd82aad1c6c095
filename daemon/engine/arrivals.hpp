#pragma once

#include "daemon/engine/stream_table.hpp"

namespace braid::engine {

/// One burst of payload on its way from packet buffers to its offsets in the receive rings.
class Arrivals {
public:
    /// No lock needed. The association and the payload must last until place().
    void add(Association& association, const wire::DataFrame& frame) {
        frames_.push_back({&association, frame});
    }

    /// Under the lock.
    void claim(StreamTable& streams);
    /// Without it.
    void place() const;
    /// Under it again.
    void commit(StreamTable& streams);

    [[nodiscard]] bool has_claims() const { return !placements_.empty(); }

private:
    struct Frame {
        Association* association;
        wire::DataFrame data;
    };

    struct Placement {
        StreamEntry* entry;
        Range range;
        const std::byte* from;
        std::byte* to;
    };

    std::vector<Frame> frames_;
    std::vector<Placement> placements_;
};

}  // namespace braid::engine
