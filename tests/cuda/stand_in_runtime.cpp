#include "tests/cuda/stand_in_runtime.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): CUDA's
// names
struct CUstream_st {
    std::deque<std::function<void()>> queued;
    std::size_t finished = 0;
    std::size_t copies = 0;
    std::size_t most_copies = 0;
    bool capturing = false;
    std::function<void(std::span<const std::byte>)> observer;

    [[nodiscard]] std::size_t end() const { return finished + queued.size(); }

    void run_to(std::size_t position) {
        for (; finished < position; ++finished) {
            queued.front()();
            queued.pop_front();
        }
    }
};

struct CUevent_st {
    CUstream_st* stream = nullptr;
    std::size_t position = 0;
};

namespace {

constexpr int poison = 0xdd;

struct PlannedFailure {
    std::string function;
    int successes;
    cudaError_t error;
};

struct Runtime {
    std::recursive_mutex mutex;
    std::map<const std::byte*, std::vector<std::byte>> allocations;
    std::map<const std::byte*, std::span<std::byte>> pinned;
    CUstream_st default_stream;
    std::set<CUstream_st*> streams{&default_stream};
    std::size_t events = 0;
    bool pageable_allowed = false;
    std::optional<PlannedFailure> failure;
};

Runtime runtime;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

void require(bool condition, const char* misuse) {
    if (condition) return;
    std::fprintf(stderr, "stand-in CUDA runtime: %s\n", misuse);
    std::abort();
}

/// Where the bytes are kept, or null unless all of them lie in one of `regions`.
template <class Regions>
std::byte* find_in(Regions& regions, const void* address, std::size_t size) {
    const auto* start = static_cast<const std::byte*>(address);
    auto region = regions.upper_bound(start);
    if (region == regions.begin()) return nullptr;
    --region;
    const auto offset = static_cast<std::size_t>(start - region->first);
    return offset + size <= region->second.size() ? region->second.data() + offset : nullptr;
}

CUstream_st& stream_of(cudaStream_t stream) {
    return stream != nullptr ? *stream : runtime.default_stream;
}

/// Runs `body` as the runtime's `function`, unless that is to fail.
template <class Body>
cudaError_t call(std::string_view function, Body body) {
    const std::lock_guard lock(runtime.mutex);
    if (runtime.failure && runtime.failure->function == function && runtime.failure->successes-- == 0) {
        const cudaError_t error = runtime.failure->error;
        runtime.failure.reset();
        return error;
    }
    if constexpr (std::is_void_v<decltype(body())>) {
        body();
        return cudaSuccess;
    } else {
        return body();
    }
}

cudaError_t queue_host_copy(CUstream_st& stream, const void* host_address, const void* device_address,
                            std::size_t size, bool to_host) {
    auto* host = static_cast<std::byte*>(const_cast<void*>(host_address));
    const bool pageable = runtime.pageable_allowed && find_in(runtime.pinned, host, 1) == nullptr;
    require(pageable || find_in(runtime.pinned, host, size) != nullptr,
            "a copy's host side is not within one registered range");
    std::byte* device = find_in(runtime.allocations, device_address, size);
    if (device == nullptr) return cudaErrorInvalidValue;

    if (to_host) std::memset(host, poison, size);
    stream.most_copies = std::max(stream.most_copies, ++stream.copies);
    stream.queued.emplace_back([=, &stream] {
        require(pageable || find_in(runtime.pinned, host, size) != nullptr,
                "memory was unregistered under a copy");
        if (stream.observer) stream.observer({host, size});
        std::memcpy(to_host ? host : device, to_host ? device : host, size);
        --stream.copies;
    });
    return cudaSuccess;
}

}  // namespace

namespace braid::cuda_stand_in {

void reset() {
    call("", [] {
        runtime.failure.reset();
        runtime.pageable_allowed = false;
    });
}

void allow_pageable_copies() {
    call("", [] { runtime.pageable_allowed = true; });
}

void fail_after(const std::string& function, int successes, cudaError_t error) {
    call("", [&] { runtime.failure = {function, successes, error}; });
}

bool failure_is_pending() {
    const std::lock_guard lock(runtime.mutex);
    return runtime.failure.has_value();
}

void before_each_copy(cudaStream_t stream, std::function<void(std::span<const std::byte>)> observer) {
    call("", [&] { stream->observer = std::move(observer); });
}

void begin_capture(cudaStream_t stream) {
    call("", [&] { stream->capturing = true; });
}

std::size_t unfinished_copies(cudaStream_t stream) {
    const std::lock_guard lock(runtime.mutex);
    return stream->copies;
}

std::size_t most_unfinished_copies(cudaStream_t stream) {
    const std::lock_guard lock(runtime.mutex);
    return stream->most_copies;
}

std::size_t pinned_bytes() {
    const std::lock_guard lock(runtime.mutex);
    std::size_t total = 0;
    for (const auto& [start, range] : runtime.pinned) total += range.size();
    return total;
}

std::size_t live_events() {
    const std::lock_guard lock(runtime.mutex);
    return runtime.events;
}

}  // namespace braid::cuda_stand_in

const char* cudaGetErrorName(cudaError_t error) {
    return error == cudaErrorIllegalAddress ? "cudaErrorIllegalAddress" : "another error";
}

const char* cudaGetErrorString(cudaError_t /*error*/) {
    return "the stand-in failed";
}

cudaError_t cudaDriverGetVersion(int* version) {
    return call(__func__, [&] { *version = 11040; });
}

cudaError_t cudaGetDeviceCount(int* count) {
    return call(__func__, [&] { *count = 1; });
}

cudaError_t cudaGetDevice(int* device) {
    return call(__func__, [&] { *device = 0; });
}

cudaError_t cudaSetDevice(int device) {
    return device == 0 ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaMalloc(void** address, size_t size) {
    return call(__func__, [&] {
        *address = ::mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(*address != MAP_FAILED, "no address space for device memory");
        runtime.allocations[static_cast<std::byte*>(*address)].resize(size);
    });
}

cudaError_t cudaDeviceSynchronize() {
    return call(__func__, [] {
        for (CUstream_st* stream : runtime.streams) stream->run_to(stream->end());
    });
}

cudaError_t cudaFree(void* address) {
    return call(__func__, [&] {
        cudaDeviceSynchronize();
        const auto allocation = runtime.allocations.extract(static_cast<std::byte*>(address));
        require(!allocation.empty(), "cudaFree of what was not allocated");
        ::munmap(address, allocation.mapped().size());
    });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
    return call(__func__, [&] {
        const bool on_device = find_in(runtime.allocations, address, 1) != nullptr;
        attributes->type = on_device ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered;
    });
}

cudaError_t cudaHostRegister(void* address, size_t size, unsigned /*flags*/) {
    return call(__func__, [&] {
        auto* start = static_cast<std::byte*>(address);
        for (const auto& [other, range] : runtime.pinned) {
            if (start < other + range.size() && other < start + size)
                return cudaErrorHostMemoryAlreadyRegistered;
        }
        runtime.pinned[start] = {start, size};
        return cudaSuccess;
    });
}

cudaError_t cudaHostUnregister(void* address) {
    return call(__func__, [&] {
        require(runtime.pinned.erase(static_cast<std::byte*>(address)) == 1, "that range is not registered");
    });
}

/// Every stream is as one made with cudaStreamNonBlocking: none waits for another.
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
    return call(__func__, [&] { runtime.streams.insert(*stream = new CUstream_st); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return call(__func__, [&] { stream_of(stream).run_to(stream_of(stream).end()); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return call(__func__, [&] {
        stream->run_to(stream->end());
        runtime.streams.erase(stream);
        delete stream;
    });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
    return call(__func__, [&] {
        *status = stream_of(stream).capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
    return call(__func__, [&] { std::swap(*mode, capture_mode); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
    return call(__func__, [&] {
        *event = new CUevent_st;
        ++runtime.events;
    });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return call(__func__, [&] { *event = {&stream_of(stream), stream_of(stream).end()}; });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    return call(__func__, [&] {
        const bool capturing = std::ranges::any_of(runtime.streams, &CUstream_st::capturing);
        if (capturing && capture_mode != cudaStreamCaptureModeRelaxed)
            return cudaErrorStreamCaptureUnsupported;
        if (event->stream != nullptr) event->stream->run_to(event->position);
        return cudaSuccess;
    });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    return call(__func__, [&] {
        delete event;
        --runtime.events;
    });
}

/// At once, ahead of whatever the streams hold.
cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
    return call(__func__, [&] {
        if (kind != cudaMemcpyDeviceToHost) to = find_in(runtime.allocations, to, size);
        if (kind != cudaMemcpyHostToDevice) from = find_in(runtime.allocations, from, size);
        require(to != nullptr && from != nullptr, "a copy's device side is not within one allocation");
        std::memcpy(to, from, size);
    });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return call(__func__, [&] {
        if (kind == cudaMemcpyDeviceToHost) return queue_host_copy(stream_of(stream), to, from, size, true);
        if (kind == cudaMemcpyHostToDevice) return queue_host_copy(stream_of(stream), from, to, size, false);
        stream_of(stream).queued.emplace_back([=] { cudaMemcpy(to, from, size, kind); });
        return cudaSuccess;
    });
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t size, cudaStream_t stream) {
    return call(__func__, [&] {
        std::byte* device = find_in(runtime.allocations, address, size);
        require(device != nullptr, "a memset is not within one allocation");
        stream_of(stream).queued.emplace_back([=] { std::memset(device, value, size); });
    });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
