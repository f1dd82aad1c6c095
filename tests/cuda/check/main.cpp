// One rank of one of scripts/gpu-check's checks.
#include <iostream>

#include "tests/cuda/check/checks.hpp"
#include "tests/cuda/device.hpp"

namespace {

using namespace braid::cuda_test;

int gpu_count() {
    int count = 0;
    check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
    if (count == 0) throw std::runtime_error("CUDA lists no device");
    return count;
}

int take_gpu(const std::string& rank_word) {
    const int rank = std::stoi(rank_word);
    check(cudaSetDevice(rank % gpu_count()), "cudaSetDevice");
    return rank;
}

int report_sent(std::size_t bytes) {
    std::cerr << "sent " << bytes << " bytes\n";
    return 0;
}

int run(const std::vector<std::string>& words) {
    if (words.size() == 1 && words[0] == "probe") {
        int driver = 0;
        check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
        // Ahead of the call that fails if the driver is too old.
        std::cout << driver << ' ' << CUDART_VERSION << ' ' << std::flush;
        std::cout << gpu_count() << '\n';
        return 0;
    }
    if (words.size() == 3 && words[0] == "buffers") {
        return report_sent(exchange_device_buffers(take_gpu(words[1]), words[2]));
    }
    if (words.size() == 4 && words[0] == "all-reduce") {
        return report_sent(all_reduce(take_gpu(words[1]), words[2], words[3]));
    }
    std::cerr << "usage: braid-gpu-check probe | buffers RANK HOST | all-reduce RANK LIBNCCL ID_FILE\n";
    return 2;
}

}  // namespace

int main(int count, char** arguments) {
    try {
        return run({arguments + 1, arguments + count});
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
