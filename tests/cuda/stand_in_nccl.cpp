// A stand-in for libnccl, with which scripts/gpu-check can be tested where there is no GPU. It loads the net
// plugin that the environment names, and sums two ranks' buffers through it. The CUDA calls are its host's.
#include <dlfcn.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "integrations/nccl/abi.hpp"
#include "tests/cuda/check/nccl_calls.hpp"
#include "tests/cuda/device.hpp"

using namespace braid::cuda_test::nccl;
using braid::nccl::NetV8;
using braid::nccl::Result;

struct braid::cuda_test::nccl::Communicator {
    const NetV8* net = nullptr;
    void* sender = nullptr;
    void* receiver = nullptr;
};

namespace {

void require(bool condition) {
    if (!condition) throw std::runtime_error("the stand-in for NCCL failed");
}

void require(Result result) {
    require(result == Result::success);
}

void print(braid::nccl::LogLevel /*level*/, unsigned long /*subsystems*/, const char* /*file*/, int /*line*/,
           const char* format, ...) {
    std::va_list arguments;
    va_start(arguments, format);
    std::vprintf(format, arguments);
    va_end(arguments);
    std::puts("");
}

const NetV8* load_plugin() {
    const char* name = std::getenv("NCCL_NET_PLUGIN");
    require(name != nullptr);
    void* plugin = ::dlopen(("libnccl-net-" + std::string(name) + ".so").c_str(), RTLD_NOW);
    if (plugin == nullptr) throw std::runtime_error(::dlerror());
    return static_cast<const NetV8*>(::dlsym(plugin, "ncclNetPlugin_v8"));
}

/// Each rank leaves its handle in a file that is named after the id.
void join(Communicator& communicator, const UniqueId& id, int rank) {
    const auto file_of = [&](int owner) { return id.bytes.data() + std::to_string(owner); };
    std::array<char, braid::nccl::handle_bytes> handle{};
    void* listener = nullptr;
    require(communicator.net->listen(0, handle.data(), &listener));
    std::ofstream(file_of(rank)).write(handle.data(), handle.size());
    while (!std::ifstream(file_of(1 - rank)).read(handle.data(), handle.size())) std::this_thread::yield();
    std::filesystem::remove(file_of(1 - rank));

    void* offload = nullptr;
    while (communicator.sender == nullptr || communicator.receiver == nullptr) {
        if (!communicator.sender)
            require(communicator.net->connect(0, handle.data(), &communicator.sender, &offload));
        if (!communicator.receiver)
            require(communicator.net->accept(listener, &communicator.receiver, &offload));
        std::this_thread::yield();
    }
    require(communicator.net->close_listen(listener));
}

void exchange(const Communicator& communicator, void* mine, void* theirs, int size) {
    const NetV8& net = *communicator.net;
    void* send = nullptr;
    void* receive = nullptr;
    void* region = nullptr;
    int tag = 0;
    while (!receive) require(net.irecv(communicator.receiver, 1, &theirs, &size, &tag, &region, &receive));
    while (!send) require(net.isend(communicator.sender, mine, size, tag, region, &send));
    for (int sent = 0, received = 0; !sent || !received; std::this_thread::yield()) {
        if (!sent) require(net.test(send, &sent, nullptr));
        if (!received) require(net.test(receive, &received, nullptr));
    }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NCCL's names
extern "C" {

int ncclGetUniqueId(UniqueId* id) {
    const std::string prefix = std::string(std::getenv("BRAID_RUN_DIR")) + "/handle";
    prefix.copy(id->bytes.data(), id->bytes.size() - 1);
    return success;
}

int ncclCommInitRank(Communicator** communicator, int ranks, UniqueId id, int rank) {
    require(ranks == 2);
    *communicator = new Communicator{load_plugin()};
    const NetV8& net = *(*communicator)->net;
    require(net.init(print));
    std::printf("Using network %s\n", net.name);
    join(**communicator, id, rank);
    std::printf("Channel 00/0 : %d[0] -> %d[0] [send] via NET/%s/0\n", rank, 1 - rank, net.name);
    return success;
}

int ncclAllReduce(const void* in, void* out, std::size_t count, int type, int operation,
                  Communicator* communicator, cudaStream_t stream) {
    using braid::cuda_test::check;
    require(type == int32 && operation == sum);
    std::vector<std::int32_t> mine(count);
    std::vector<std::int32_t> theirs(count);
    const std::size_t size = count * sizeof(std::int32_t);
    check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
    check(cudaMemcpy(mine.data(), in, size, cudaMemcpyDeviceToHost), "cudaMemcpy");
    exchange(*communicator, mine.data(), theirs.data(), static_cast<int>(size));
    std::ranges::transform(mine, theirs, mine.begin(), std::plus{});
    if (std::getenv("STAND_IN_SPOILS_SUMS") != nullptr) ++mine.back();
    check(cudaMemcpy(out, mine.data(), size, cudaMemcpyHostToDevice), "cudaMemcpy");
    return success;
}

int ncclCommDestroy(Communicator* communicator) {
    const std::unique_ptr<Communicator> owned(communicator);
    require(owned->net->close_send(owned->sender));
    require(owned->net->close_recv(owned->receiver));
    return success;
}
}
// NOLINTEND(readability-identifier-naming)
