#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "ipc/failure.hpp"

namespace braid::cuda {

/// Throws an ipc::Failure unless `result` is success. `attempt` reads as "cannot pin the rings".
void check(cudaError_t result, std::string_view attempt);

/// What libbraid has just reported on this thread.
ipc::Failure libbraid_failure();

}  // namespace braid::cuda
