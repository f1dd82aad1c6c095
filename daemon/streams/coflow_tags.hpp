// Keeps streams in the coflows that their bytes are tagged with. Under their set's lock.
#pragma once

#include "daemon/streams/association.hpp"
#include "sched/coflows.hpp"

namespace braid::engine {

/// For a stream with a flow, after any change. True if it has joined or left a coflow.
bool follow_coflows(StreamEntry& entry, Instant now);
void leave_coflows(StreamEntry& entry);

/// Paths that no traffic has measured yet are taken to be like the others.
sched::PeerSpeed speed_towards(const Association& association);

}  // namespace braid::engine
