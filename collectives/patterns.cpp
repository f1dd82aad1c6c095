#include "collectives/patterns.hpp"

#include <algorithm>

namespace braid::collectives {
namespace {

std::size_t divided_up(std::size_t amount, std::size_t unit) {
    return (amount + unit - 1) / unit;
}

/// Adds the part of `whole` from `start` to `end`, unless nothing of it lies there.
void add_piece(Schedule& schedule, Step whole, std::size_t start, std::size_t end) {
    end = std::min(end, whole.bytes);
    if (start >= end) return;
    whole.bytes = end - start;
    if (whole.input != nullptr) whole.input += start;
    if (whole.output != nullptr) whole.output += start;
    schedule.push_back(whole);
}

/// Enough to keep the ring busy, and whole windows of them, so that no last few go round alone.
std::size_t slices_for(std::size_t chunk_bytes, Pipeline pipeline) {
    const std::size_t small_pieces = divided_up(4 * chunk_bytes, pipeline.piece_bytes);
    if (small_pieces <= pipeline.window) return small_pieces;
    return divided_up(chunk_bytes, pipeline.piece_bytes * pipeline.window) * pipeline.window;
}

}  // namespace

void add_exchange(Schedule& schedule, std::span<const Step> sending, std::span<const Step> receiving,
                  Pipeline pipeline) {
    std::size_t longest = 0;
    for (const auto steps : {sending, receiving}) {
        for (const Step& step : steps) longest = std::max(longest, step.bytes);
    }
    const auto add_round = [&](std::span<const Step> steps, std::size_t round) {
        for (const Step& step : steps) {
            add_piece(schedule, step, round * pipeline.piece_bytes, (round + 1) * pipeline.piece_bytes);
        }
    };
    const std::size_t lag = pipeline.window - 1;
    for (std::size_t round = 0; round < divided_up(longest, pipeline.piece_bytes) + lag; ++round) {
        add_round(sending, round);
        if (round >= lag) add_round(receiving, round - lag);
    }
}

void add_ring(Schedule& schedule, std::span<const Chunk> chunks, std::size_t element_bytes, Laps laps,
              Place place, Pipeline pipeline) {
    const int ranks = place.ranks;
    const int own_hop = ranks - 1;
    const int first_hop = laps == Laps::spread ? own_hop : 0;
    const int last_hop = laps == Laps::reduce ? own_hop : 2 * own_hop;
    const std::size_t slices = slices_for(std::ranges::max(chunks, {}, &Chunk::bytes).bytes, pipeline);

    const auto add_hop = [&](int hop, std::size_t slice) {
        if (slice >= slices) return;
        const Chunk& chunk = chunks[(place.rank + 2 * ranks - 1 - hop) % ranks];
        const Step whole{.bytes = chunk.bytes,
                         .from = hop > first_hop ? (place.rank + ranks - 1) % ranks : nobody,
                         .input = hop <= own_hop ? chunk.input : nullptr,
                         .output = hop >= own_hop ? chunk.output : nullptr,
                         .to = hop < last_hop ? (place.rank + 1) % ranks : nobody,
                         .carried = hop};
        const std::size_t count = chunk.bytes / element_bytes;
        add_piece(schedule, whole, part_start(count, slices, slice) * element_bytes,
                  part_start(count, slices, slice + 1) * element_bytes);
    };

    // A window of slices goes round at a time. As each arrives for the last time, the next one sets out.
    for (std::size_t slice = 0; slice < pipeline.window; ++slice) add_hop(first_hop, slice);
    for (std::size_t first = 0; first < slices; first += pipeline.window) {
        for (int hop = first_hop + 1; hop <= last_hop; ++hop) {
            for (std::size_t slice = first; slice < first + pipeline.window; ++slice) {
                add_hop(hop, slice);
                if (hop == last_hop) add_hop(first_hop, slice + pipeline.window);
            }
        }
    }
}

}  // namespace braid::collectives
