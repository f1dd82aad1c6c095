#pragma once

#include <functional>
#include <string>
#include <vector>

#include "daemon/engine/engine.hpp"

namespace braid::runtime {

struct DrainLimits {
    Duration without_progress = 5s;
    Duration in_all = 15s;  ///< braid.service gives the daemon 20 s to stop.
};

/// Waits until the streams whose senders have finished, on this host or another, have arrived whole. `pause`
/// sleeps, and returns false to give up. Returns a sentence for each application and peer with bytes left.
std::vector<std::string> drain_streams(engine::Engine& engine, const std::function<bool(Duration)>& pause,
                                       const DrainLimits& limits = {});

}  // namespace braid::runtime
