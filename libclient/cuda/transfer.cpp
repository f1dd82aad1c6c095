#include "libclient/cuda/transfer.hpp"

#include <algorithm>

#include "libclient/cuda/runtime_errors.hpp"

namespace braid::cuda {
namespace {

constexpr std::size_t largest_piece_bytes = 256 * 1024;

/// The copies in flight take at most half the ring, and the network has the other half.
std::size_t piece_bytes_for(const PinnedRing& ring) {
    return std::min(largest_piece_bytes, ring.size() / 2 / CopyQueue::depth);
}

}  // namespace

Transfer::Transfer(braid_socket* stream, Direction direction, const PinnedRing& ring,
                   std::span<std::byte> device, cudaStream_t cuda_stream, int flags)
    : stream_(stream),
      direction_(direction),
      ring_(ring),
      device_(device),
      flags_(flags),
      wants_all_(direction == Direction::send || (flags & BRAID_WAITALL) != 0),
      piece_bytes_(piece_bytes_for(ring)),
      copies_(cuda_stream) {}

Outcome Transfer::run() {
    try {
        while (true) {
            if (start_copy()) continue;
            if (copies_.empty()) break;
            advance_window(copies_.finish_oldest());
        }
    } catch (const ipc::Failure& failure) {
        // It matters more than a time-out before it. The window stays short of the copies in flight.
        outcome_.failure = failure;
    }
    return outcome_;
}

bool Transfer::start_copy() {
    const std::size_t in_flight = copies_.bytes_in_flight();
    const std::span<std::byte> left = device_.subspan(outcome_.bytes + in_flight);
    if (left.empty() || copies_.full()) return false;
    const std::size_t wanted = std::min(left.size(), piece_bytes_);

    std::span<const std::byte> bytes;
    if (may_wait()) bytes = window(wants_all_ ? wanted : 1, flags_);
    // A wait that failed may have left less than it asked for.
    if (bytes.empty()) bytes = window(1, flags_ | BRAID_DONTWAIT);
    // A short copy is worth its cost only if there is nothing else to do.
    if (bytes.size() < (in_flight == 0 ? 1 : in_flight + wanted)) return false;

    const std::span<std::byte> host =
        ring_.part_to_copy(bytes.subspan(in_flight, std::min(wanted, bytes.size() - in_flight)));
    if (direction_ == Direction::send) {
        copies_.start(host.data(), left.data(), host.size(), cudaMemcpyDeviceToHost);
    } else {
        copies_.start(left.data(), host.data(), host.size(), cudaMemcpyHostToDevice);
    }
    return true;
}

// Never with copies in flight: the other end may be waiting for just those bytes, or that room.
bool Transfer::may_wait() const {
    return (flags_ & BRAID_DONTWAIT) == 0 && copies_.empty() && !outcome_.failure &&
           (wants_all_ || outcome_.bytes == 0);
}

std::span<const std::byte> Transfer::window(std::size_t at_least, int flags) {
    void* room = nullptr;
    const void* arrived = nullptr;
    const bool sending = direction_ == Direction::send;
    const ssize_t size = sending ? braid_reserve(stream_, &room, at_least, flags)
                                 : braid_peek(stream_, &arrived, at_least, flags);
    if (size >= 0)
        return {static_cast<const std::byte*>(sending ? room : arrived), static_cast<std::size_t>(size)};
    if (!outcome_.failure) outcome_.failure = libbraid_failure();
    return {};
}

void Transfer::advance_window(std::size_t bytes) {
    const int result =
        direction_ == Direction::send ? braid_commit(stream_, bytes) : braid_release(stream_, bytes);
    if (result != 0) throw libbraid_failure();
    outcome_.bytes += bytes;
}

}  // namespace braid::cuda
