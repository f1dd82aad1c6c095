// The little of <nccl.h> that the check needs. It loads whichever NCCL the GPU machine has, and the machine
// that builds it needs none.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>

namespace braid::cuda_test::nccl {

constexpr int success = 0;
constexpr int int32 = 2;
constexpr int sum = 0;

struct Communicator;
struct UniqueId {
    std::array<char, 128> bytes;
};

using GetErrorString = const char*(int result);
using GetUniqueId = int(UniqueId* id);
using CommInitRank = int(Communicator** communicator, int ranks, UniqueId id, int rank);
using AllReduce = int(const void* in, void* out, std::size_t count, int type, int operation,
                      Communicator* communicator, cudaStream_t stream);
using CommDestroy = int(Communicator* communicator);

}  // namespace braid::cuda_test::nccl
