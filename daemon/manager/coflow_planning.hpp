#pragma once

#include "daemon/streams/flow_table.hpp"

namespace braid::engine {

/// Ranks the flows' coflows, and sets each flow's portions.
void apportion(std::span<FlowSample> flows, Rate host_speed, Instant now);

}  // namespace braid::engine
