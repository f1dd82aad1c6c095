#pragma once

#include <atomic>
#include <limits>
#include <memory>

#include "base/rate.hpp"

namespace braid::engine {

/// One of each for what this host sends and for what it receives.
template <class Item>
struct BothWays {
    Item& of(bool is_incoming) { return is_incoming ? incoming : outgoing; }
    [[nodiscard]] const Item& of(bool is_incoming) const { return is_incoming ? incoming : outgoing; }

    Item outgoing{};
    Item incoming{};
};

/// What one application sends of a coflow from this host, or what it receives here.
struct Coflow {
    Coflow(std::uint64_t own_id, Instant now) : id(own_id), began_at(now) {}

    const std::uint64_t id;
    const Instant began_at;
    std::size_t streams = 0;  ///< Under its application's `coflows_mutex`.
    std::atomic<Bytes> left = 0;

    // As the manager last planned.
    std::atomic<std::size_t> rank = std::numeric_limits<std::size_t>::max();
    Duration time_left{};  ///< Which only it reads.
};

/// One stream's part in a coflow.
struct CoflowPart {
    std::shared_ptr<Coflow> coflow;
    Bytes left = 0;

    /// Of two parts that wait for one peer: by rank, and then so that a coflow's parts end together.
    [[nodiscard]] bool goes_before(const CoflowPart& other) const {
        return coflow == other.coflow ? left > other.left : coflow->rank < other.coflow->rank;
    }
};

}  // namespace braid::engine
