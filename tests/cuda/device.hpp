// Owning wrappers for what the tests need of CUDA, on the real runtime or the stand-in. Failures throw.
#pragma once

#include <braid/cuda.h>
#include <cuda_runtime_api.h>

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace braid::cuda_test {

inline void check(cudaError_t result, const std::string& call) {
    if (result != cudaSuccess) throw std::runtime_error(call + ": " + cudaGetErrorString(result));
}

template <auto release>
struct ReleasedBy {
    void operator()(auto* resource) const { release(resource); }
};

using CudaStream = std::unique_ptr<CUstream_st, ReleasedBy<cudaStreamDestroy>>;
using Attached = std::unique_ptr<braid_cuda, ReleasedBy<braid_cuda_detach>>;

/// One that the default stream does not wait for, so that a copy on the wrong stream overtakes its work.
inline CudaStream make_cuda_stream() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    return CudaStream(stream);
}

inline Attached attach(braid_socket* stream) {
    Attached attached(braid_cuda_attach(stream));
    if (!attached) throw std::runtime_error(braid_cuda_last_error());
    return attached;
}

class DeviceBuffer {
public:
    explicit DeviceBuffer(std::size_t size) : size_(size) {
        void* address = nullptr;
        check(cudaMalloc(&address, size), "cudaMalloc");
        memory_.reset(static_cast<std::byte*>(address));
    }

    explicit DeviceBuffer(std::span<const std::byte> contents) : DeviceBuffer(contents.size()) {
        check(cudaMemcpy(data(), contents.data(), size_, cudaMemcpyHostToDevice), "cudaMemcpy");
        // From pageable memory, cudaMemcpy may return before the bytes are there.
        check(cudaStreamSynchronize(nullptr), "cudaStreamSynchronize");
    }

    [[nodiscard]] std::byte* data() const { return memory_.get(); }
    [[nodiscard]] std::size_t size() const { return size_; }

    /// As they are now, whatever work is still queued.
    [[nodiscard]] std::vector<std::byte> contents() const {
        std::vector<std::byte> bytes(size_);
        check(cudaMemcpy(bytes.data(), data(), size_, cudaMemcpyDeviceToHost), "cudaMemcpy");
        return bytes;
    }

private:
    std::unique_ptr<std::byte, ReleasedBy<cudaFree>> memory_;
    std::size_t size_;
};

}  // namespace braid::cuda_test
