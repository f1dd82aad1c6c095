#pragma once

#include <span>
#include <vector>

#include "collectives/schedule.hpp"

namespace braid::collectives {

/// One collective as one rank asked for it. Each list has one buffer, one for every rank, or none where this
/// rank has no use for it. A broadcast's buffer is its output.
struct Request {
    Call call;
    std::vector<std::span<const std::byte>> inputs;
    std::vector<std::span<std::byte>> outputs;
};

struct Place {
    Rank rank = 0;
    int ranks = 1;
};

/// Depends on nothing but its arguments, so ranks that made the same call have schedules that fit.
Schedule plan(const Request& request, Place place, Pipeline pipeline);

/// Whether it is a broadcast that `plan` sends down the chain of ranks.
bool is_chained_broadcast(const Call& call, int ranks, Pipeline pipeline);

}  // namespace braid::collectives
