#include <array>
#include <braid/braid.hpp>
#include <future>
#include <iostream>
#include <random>

#include "tests/cuda/check/checks.hpp"
#include "tests/cuda/device.hpp"

namespace braid::cuda_test {
namespace {

constexpr std::uint16_t service = 7000;
constexpr std::size_t mebibyte = 1 << 20;
/// Odd, so that pieces straddle the ring's end. The last goes round it several times.
constexpr std::array<std::size_t, 5> message_sizes{1, 4093, 256 * 1024 + 1, 3 * mebibyte + 5,
                                                   17 * mebibyte + 7};

std::vector<std::byte> pattern(int rank, std::size_t size) {
    std::minstd_rand random(2 * size + rank);
    std::vector<std::byte> bytes(size);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() >> 8);
    return bytes;
}

/// Work for the next call to queue behind. A copy that overtakes it ends in wrong bytes.
void scribble_on(const DeviceBuffer& buffer, cudaStream_t gpu) {
    for (int round = 0; round < 200; ++round) {
        check(cudaMemsetAsync(buffer.data(), round, buffer.size(), gpu), "cudaMemsetAsync");
    }
}

void require_whole(ssize_t result, std::size_t size) {
    if (result == static_cast<ssize_t>(size)) return;
    throw std::runtime_error("a call moved " + std::to_string(result) + " of " + std::to_string(size) +
                             " bytes: " + braid_cuda_last_error());
}

std::size_t send_all(int rank, int device, Stream& stream, braid_cuda* attached) {
    check(cudaSetDevice(device), "cudaSetDevice");
    const CudaStream gpu = make_cuda_stream();
    std::size_t total = 0;
    for (const std::size_t size : message_sizes) {
        const DeviceBuffer result(pattern(rank, size));
        const DeviceBuffer buffer(size);
        scribble_on(buffer, gpu.get());
        check(cudaMemcpyAsync(buffer.data(), result.data(), size, cudaMemcpyDeviceToDevice, gpu.get()),
              "cudaMemcpyAsync");
        stream.begin_message({.size = size});
        require_whole(braid_cuda_send(attached, buffer.data(), size, gpu.get(), 0), size);
        total += size;
    }
    stream.shutdown();
    return total;
}

void receive_all(int sender, Stream& stream, braid_cuda* attached) {
    const CudaStream gpu = make_cuda_stream();
    for (const std::size_t size : message_sizes) {
        const std::optional<Message> message = stream.next_message();
        if (!message || message->size != size) throw std::runtime_error("a message is missing");
        const DeviceBuffer buffer(size);
        scribble_on(buffer, gpu.get());
        require_whole(braid_cuda_recv(attached, buffer.data(), size, gpu.get(), BRAID_WAITALL), size);
        check(cudaStreamSynchronize(gpu.get()), "cudaStreamSynchronize");
        if (buffer.contents() != pattern(sender, size)) {
            throw std::runtime_error("the message of " + std::to_string(size) +
                                     " bytes came with wrong bytes");
        }
    }
    if (stream.next_message()) throw std::runtime_error("one message too many came");
}

Stream open_stream(int rank, const std::string& first_host) {
    Options options;
    options.send_timeout_ms = options.recv_timeout_ms = 60'000;
    if (rank != 0) return Stream::connect(first_host, service, options);
    Listener listener(service, options);
    std::cerr << "listening\n";
    return listener.accept();
}

}  // namespace

std::size_t exchange_device_buffers(int rank, const std::string& first_host) {
    int device = 0;
    check(cudaGetDevice(&device), "cudaGetDevice");
    Stream stream = open_stream(rank, first_host);
    Attached attached = attach(stream.get());

    auto sending = std::async(std::launch::async, send_all, rank, device, std::ref(stream), attached.get());
    receive_all(1 - rank, stream, attached.get());
    const std::size_t sent = sending.get();
    if (braid_cuda_detach(attached.release()) != 0) throw std::runtime_error(braid_cuda_last_error());
    return sent;
}

}  // namespace braid::cuda_test
