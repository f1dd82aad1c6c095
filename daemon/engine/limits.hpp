// What keeps each part from going faster now. Under the engine's lock.
#pragma once

#include "daemon/engine/core.hpp"

namespace braid::engine {

Limit limit_of_worker(Core& core, std::size_t worker);
Limit limit_of_port(Core& core, LaneIndex lane);

/// Of the busiest flow, in its busier direction.
Limit limit_of_peer(Core& core, const Association& association);
Limit limit_of_application(Core& core, const Application& application);

}  // namespace braid::engine
