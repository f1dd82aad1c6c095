// Which of an application's coflows goes first, and how a coflow's transfers divide what it gets.
#pragma once

#include <span>
#include <vector>

#include "base/rate.hpp"

namespace braid::sched {

/// What is known of the way to one peer, or from it. Zero: unknown.
struct PeerSpeed {
    Rate reported;
    Rate measured;
    bool local = false;  ///< It crosses no port.
};

/// What is left of a coflow on one stream.
struct Transfer {
    std::size_t coflow = 0;
    std::size_t peer = 0;
    Bytes left = 0;
};

/// One application's coflows, in one direction, as this host sees them.
struct CoflowProblem {
    Rate host_speed;  ///< Of all ports, as reported.
    std::vector<PeerSpeed> peers;
    std::vector<Duration> ages;  ///< By coflow.
    std::vector<Transfer> transfers;
};

struct CoflowPlan {
    struct Place {
        std::size_t rank = 0;  ///< Zero goes first.
        Duration time_left{};  ///< At its bottleneck, if it had that to itself.
        Bytes left = 0;
    };

    std::vector<Place> coflows;
    /// By transfer: its claim where transfers meet at a port. Only their proportions matter. Being weights,
    /// they leave nothing idle that a later coflow could use.
    std::vector<double> claims;
};

CoflowPlan plan_coflows(const CoflowProblem& problem);

}  // namespace braid::sched
