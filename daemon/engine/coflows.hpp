// Keeps streams in the coflows that their bytes are tagged with, and turns the plan for those into the
// portions of flows. Under the engine's lock.
#pragma once

#include <span>

#include "daemon/engine/association.hpp"

namespace braid::engine {

/// For a stream with a flow, after any change. True if it has joined or left a coflow.
bool follow_coflows(StreamEntry& entry, Instant now);
void leave_coflows(StreamEntry& entry);

/// Ranks the flows' coflows, and sets each flow's portions.
void apportion(std::span<Flow* const> flows, Rate host_speed, Instant now);

}  // namespace braid::engine
