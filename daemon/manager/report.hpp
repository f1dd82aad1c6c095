// The engine's state, as people are told of it.
#pragma once

#include "daemon/manager/fairness.hpp"
#include "daemon/manager/health/health_monitor.hpp"
#include "daemon/manager/limits.hpp"
#include "daemon/manager/peers/peer_table.hpp"

namespace braid::engine {

/// What status needs from the stream sets. Each was held only for as long as its part took to copy.
struct StreamsSnapshot {
    struct PeerPart {
        const Peer* peer = nullptr;
        std::size_t streams = 0;
        Bytes resent_bytes = 0;
        Limit limited_by = Limit::idle;
    };

    Limits limits;
    std::vector<PeerPart> peers;
    std::vector<std::pair<const Application*, FanStatus>> fans;
};

/// `lanes` end with the loopback one.
HostStatus report_status(const StreamsSnapshot& streams, const PeerTable& peers,
                         std::span<const PortStatus> lanes, const CoreScaling& cores, Fairness& fairness,
                         const HealthMonitor& health, Instant now);

}  // namespace braid::engine
