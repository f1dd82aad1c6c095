#pragma once

#include <braid/braid.h>

#include <optional>
#include <span>

#include "ipc/failure.hpp"
#include "libclient/cuda/copy_queue.hpp"
#include "libclient/cuda/pinned_ring.hpp"

namespace braid::cuda {

enum class Direction : std::uint8_t { send, receive };

struct Outcome {
    std::size_t bytes = 0;
    /// What cut it short, unless that was the data's end.
    std::optional<ipc::Failure> failure;
};

/// One call's work: moves a device buffer through a ring, piece by piece. The window is the ring's
/// reserved room, or its unreleased bytes. Copies cover its front, and it advances as each finishes.
class Transfer {
public:
    Transfer(braid_socket* stream, Direction direction, const PinnedRing& ring, std::span<std::byte> device,
             cudaStream_t cuda_stream, int flags);

    Outcome run();

private:
    /// False if no copy can start just now.
    bool start_copy();
    [[nodiscard]] bool may_wait() const;
    /// Empty at the data's end, or after a failure.
    std::span<const std::byte> window(std::size_t at_least, int flags);
    void advance_window(std::size_t bytes);

    braid_socket* stream_;
    Direction direction_;
    const PinnedRing& ring_;
    std::span<std::byte> device_;
    int flags_;
    bool wants_all_;
    std::size_t piece_bytes_;
    CopyQueue copies_;
    Outcome outcome_;
};

}  // namespace braid::cuda
