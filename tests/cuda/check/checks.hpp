// The two sides of each check run in processes of their own. Each returns the payload bytes that it sent,
// and throws if anything is wrong.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

namespace braid::cuda_test {

/// Rank 0 listens, and rank 1 connects to `first_host`.
std::size_t exchange_device_buffers(int rank, const std::string& first_host);

/// The ranks meet through `id_file`, which rank 0 writes.
std::size_t all_reduce(int rank, const std::string& nccl_library, const std::filesystem::path& id_file);

}  // namespace braid::cuda_test
