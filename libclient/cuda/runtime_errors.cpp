#include "libclient/cuda/runtime_errors.hpp"

#include <braid/braid.h>

#include <string>

namespace braid::cuda {
namespace {

struct Explanation {
    int code;
    std::string text;
};

std::string version_name(int version) {
    return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

/// The runtime calls a missing driver an old one.
Explanation explain_driver() {
    int version = 0;
    if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0) {
        return {ENODEV, "no NVIDIA driver was found: install it, or start the container with --gpus all"};
    }
    return {ENODEV, "the NVIDIA driver is for CUDA " + version_name(version) + ", and libbraid-cuda for " +
                        version_name(CUDART_VERSION) +
                        ": upgrade the driver, or build with an older toolkit"};
}

Explanation explain(cudaError_t error) {
    const std::string cause = std::string(cudaGetErrorString(error)) + " (" + cudaGetErrorName(error) + ")";
    switch (error) {
        case cudaErrorInsufficientDriver:
        case cudaErrorStubLibrary: return explain_driver();
        case cudaErrorNoDevice: return {ENODEV, "no GPU was found: see nvidia-smi and CUDA_VISIBLE_DEVICES"};
        case cudaErrorMemoryAllocation: return {ENOMEM, cause + ": free some memory, or use smaller rings"};
        case cudaErrorHostMemoryAlreadyRegistered:
            return {EBUSY, "the stream is attached already, or another was closed before braid_cuda_detach"};
        case cudaErrorInvalidResourceHandle:
            return {EINVAL, "the CUDA stream is not one of the current device's: call cudaSetDevice first"};
        default: return {EIO, cause};
    }
}

}  // namespace

void check(cudaError_t result, std::string_view attempt) {
    if (result == cudaSuccess) return;
    const auto [code, text] = explain(result);
    throw ipc::Failure(code, std::string(attempt) + ": " + text);
}

ipc::Failure libbraid_failure() {
    const int code = errno;
    return {code, braid_last_error()};
}

}  // namespace braid::cuda
