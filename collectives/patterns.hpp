// The ways in which whole transfers are cut into pieces and ordered.
#pragma once

#include <algorithm>
#include <span>

#include "collectives/planner.hpp"

namespace braid::collectives {

/// Of `count` things in `parts` parts that differ by at most one, where part `index` begins.
constexpr std::size_t part_start(std::size_t count, std::size_t parts, std::size_t index) {
    return count / parts * index + std::min(index, count % parts);
}

/// Runs all the transfers side by side, with those that only send a window ahead of those that receive.
void add_exchange(Schedule& schedule, std::span<const Step> sending, std::span<const Step> receiving,
                  Pipeline pipeline);

/// The part of a tensor whose result one rank computes, or has.
struct Chunk {
    std::size_t bytes = 0;
    const std::byte* input = nullptr;
    std::byte* output = nullptr;
};

enum class Laps : std::uint8_t { reduce, spread, reduce_and_spread };

/// Passes each chunk round the ring of ranks: one lap to reduce it, ending at its owner, and one to spread
/// it.
void add_ring(Schedule& schedule, std::span<const Chunk> chunks, std::size_t element_bytes, Laps laps,
              Place place, Pipeline pipeline);

}  // namespace braid::collectives
