#include <dlfcn.h>

#include <cstdint>
#include <cstring>
#include <fstream>
#include <thread>

#include "tests/cuda/check/checks.hpp"
#include "tests/cuda/check/nccl_calls.hpp"
#include "tests/cuda/device.hpp"

namespace braid::cuda_test {
namespace {

/// From what NCCL sends by its low-latency protocol to what takes many chunks.
constexpr std::array<std::size_t, 4> element_counts{1, 1001, 256 * 1024 + 3, 4 * 1024 * 1024 + 5};

class NcclLibrary {
public:
    explicit NcclLibrary(const std::string& file) : library_(::dlopen(file.c_str(), RTLD_NOW)) {
        if (library_ != nullptr) return;
        throw std::runtime_error(std::string("cannot load NCCL: ") + ::dlerror() + ": name it with --nccl");
    }

    template <class Function>
    void call(const char* name, auto... arguments) const {
        const int result = find<Function>(name)(arguments...);
        if (result == nccl::success) return;
        throw std::runtime_error(std::string(name) + ": " +
                                 find<nccl::GetErrorString>("ncclGetErrorString")(result));
    }

private:
    template <class Function>
    Function* find(const char* name) const {
        void* symbol = ::dlsym(library_, name);
        if (symbol == nullptr) throw std::runtime_error(::dlerror());
        return reinterpret_cast<Function*>(symbol);
    }

    void* library_;
};

nccl::UniqueId publish_id(const NcclLibrary& library, const std::filesystem::path& file) {
    nccl::UniqueId id{};
    library.call<nccl::GetUniqueId>("ncclGetUniqueId", &id);
    if (!(std::ofstream(file).write(id.bytes.data(), sizeof id) << std::flush)) {
        throw std::runtime_error("cannot write " + file.string());
    }
    return id;
}

/// scripts/gpu-check ends this rank if the other fails.
nccl::UniqueId await_id(const std::filesystem::path& file) {
    nccl::UniqueId id{};
    while (!std::ifstream(file).read(id.bytes.data(), sizeof id)) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return id;
}

/// Integers, so that sums are exact, and different in every place and rank.
std::int32_t element(int rank, std::size_t index) {
    return static_cast<std::int32_t>((index + 1) * (rank == 0 ? 2'654'435'761U : 40'503U) % 1'000'000'007);
}

void require_sums(const std::vector<std::byte>& result) {
    for (std::size_t index = 0; index < result.size() / sizeof(std::int32_t); ++index) {
        std::int32_t found = 0;
        std::memcpy(&found, &result[index * sizeof found], sizeof found);
        const std::int32_t expected = element(0, index) + element(1, index);
        if (found == expected) continue;
        throw std::runtime_error("element " + std::to_string(index) + " of the sum is " +
                                 std::to_string(found) + ", not " + std::to_string(expected));
    }
}

}  // namespace

std::size_t all_reduce(int rank, const std::string& nccl_library, const std::filesystem::path& id_file) {
    const NcclLibrary library(nccl_library);
    const nccl::UniqueId id = rank == 0 ? publish_id(library, id_file) : await_id(id_file);
    nccl::Communicator* communicator = nullptr;
    library.call<nccl::CommInitRank>("ncclCommInitRank", &communicator, 2, id, rank);

    const CudaStream gpu = make_cuda_stream();
    std::size_t total = 0;
    for (const std::size_t count : element_counts) {
        std::vector<std::int32_t> mine(count);
        for (std::size_t index = 0; index < count; ++index) mine[index] = element(rank, index);
        const DeviceBuffer buffer(std::as_bytes(std::span(mine)));
        library.call<nccl::AllReduce>("ncclAllReduce", buffer.data(), buffer.data(), count, nccl::int32,
                                      nccl::sum, communicator, gpu.get());
        check(cudaStreamSynchronize(gpu.get()), "cudaStreamSynchronize");
        require_sums(buffer.contents());
        // By any algorithm, each of two ranks sends at least a buffer's worth.
        total += buffer.size();
    }
    library.call<nccl::CommDestroy>("ncclCommDestroy", communicator);
    return total;
}

}  // namespace braid::cuda_test
