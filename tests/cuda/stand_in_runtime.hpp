// A stand-in for the CUDA runtime. Work on a stream runs as late as CUDA allows: only when it is waited for,
// and only as far as the wait. Device addresses cannot be read by the CPU. A copy to the host spoils its
// destination at once, and a copy from the host reads its source only when it runs. Misuse aborts.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <span>
#include <string>

namespace braid::cuda_stand_in {

/// Forgets a failure that has not happened yet.
void reset();

/// Until the next reset. CUDA makes such copies, but slowly, so by default one is a misuse.
void allow_pageable_copies();

/// The runtime's `function` succeeds `successes` more times, then fails once with `error`.
void fail_after(const std::string& function, int successes, cudaError_t error);
bool failure_is_pending();

/// `observer` sees the host side of each of the stream's copies, just before the copy runs.
void before_each_copy(cudaStream_t stream, std::function<void(std::span<const std::byte>)> observer);
void begin_capture(cudaStream_t stream);

std::size_t unfinished_copies(cudaStream_t stream);
std::size_t most_unfinished_copies(cudaStream_t stream);
std::size_t pinned_bytes();
std::size_t live_events();

}  // namespace braid::cuda_stand_in
