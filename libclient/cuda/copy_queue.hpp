#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>

namespace braid::cuda {

/// One call's copies on a CUDA stream, oldest first. None outlives the queue.
class CopyQueue {
public:
    static constexpr std::size_t depth = 4;

    explicit CopyQueue(cudaStream_t stream) : stream_(stream) {}
    CopyQueue(const CopyQueue&) = delete;
    CopyQueue& operator=(const CopyQueue&) = delete;
    ~CopyQueue();

    [[nodiscard]] bool empty() const { return started_ == finished_; }
    [[nodiscard]] bool full() const { return started_ - finished_ == depth; }
    [[nodiscard]] std::size_t bytes_in_flight() const { return bytes_in_flight_; }

    void start(void* to, const void* from, std::size_t size, cudaMemcpyKind kind);

    /// Waits for the oldest copy, and returns its size.
    std::size_t finish_oldest();

private:
    struct Copy {
        cudaEvent_t finished = nullptr;
        std::size_t size = 0;
    };

    cudaStream_t stream_;
    std::array<Copy, depth> copies_;
    std::size_t started_ = 0;
    std::size_t finished_ = 0;
    std::size_t bytes_in_flight_ = 0;
};

}  // namespace braid::cuda
