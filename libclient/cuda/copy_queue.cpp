#include "libclient/cuda/copy_queue.hpp"

#include "libclient/cuda/runtime_errors.hpp"

namespace braid::cuda {

CopyQueue::~CopyQueue() {
    // After a failure, a copy may have no event to wait for.
    if (!empty()) cudaStreamSynchronize(stream_);
    for (const Copy& copy : copies_) {
        if (copy.finished != nullptr) cudaEventDestroy(copy.finished);
    }
}

void CopyQueue::start(void* to, const void* from, std::size_t size, cudaMemcpyKind kind) {
    Copy& copy = copies_[started_ % depth];
    // An event belongs to a device, and the next call's may be another. The wait may be for a long kernel,
    // so it sleeps rather than take a core from the daemon.
    if (copy.finished == nullptr) {
        check(cudaEventCreateWithFlags(&copy.finished, cudaEventBlockingSync | cudaEventDisableTiming),
              "cannot make a CUDA event");
    }

    const cudaError_t result = cudaMemcpyAsync(to, from, size, kind, stream_);
    if (result == cudaErrorInvalidValue) {
        throw ipc::Failure(EFAULT, "CUDA refuses the buffer: check that the size is within its allocation");
    }
    check(result, "cannot start a copy");
    copy.size = size;
    bytes_in_flight_ += size;
    ++started_;
    check(cudaEventRecord(copy.finished, stream_), "cannot follow a copy");
}

std::size_t CopyQueue::finish_oldest() {
    const Copy& copy = copies_[finished_ % depth];
    check(cudaEventSynchronize(copy.finished), "a copy, or earlier work on the GPU, failed");
    bytes_in_flight_ -= copy.size;
    ++finished_;
    return copy.size;
}

}  // namespace braid::cuda
