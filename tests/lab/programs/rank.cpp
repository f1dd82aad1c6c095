// braid-rank RANK SIZE FOLDER TIMEOUT_MS: all-reduces and checks a tensor, again and again, until the group
// fails or FOLDER/stop exists. The ranks exchange their addresses through files in FOLDER.
#include <braid/collectives.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr std::size_t element_count = 1'000'003;
constexpr int most_rounds = 100'000;

std::vector<std::string> exchange_addresses(const char* own, int rank, int size,
                                            const std::filesystem::path& folder) {
    const std::filesystem::path file = folder / std::to_string(rank);
    std::ofstream(file.string() + ".new") << own;
    std::filesystem::rename(file.string() + ".new", file);

    std::vector<std::string> addresses(size);
    for (int other = 0; other < size; ++other) {
        while (!std::getline(std::ifstream(folder / std::to_string(other)), addresses[other])) {
            std::this_thread::sleep_for(std::chrono::milliseconds(10));
        }
    }
    return addresses;
}

int failure() {
    std::puts(braid_group_last_error());
    return 1;
}

/// The last element counts the ranks that want to stop.
int run_rounds(braid_group* group, unsigned rank, unsigned size, const std::filesystem::path& stop_file) {
    std::vector<unsigned> values(element_count + 1);
    for (unsigned round = 0; round < most_rounds && values.back() == 0; ++round) {
        for (unsigned index = 0; index < element_count; ++index) values[index] = (index + round) * (rank + 1);
        values.back() = std::filesystem::exists(stop_file) ? 1 : 0;
        braid_work* work =
            braid_all_reduce(group, values.data(), values.data(), values.size(), BRAID_UINT32, BRAID_SUM);
        const bool succeeded = work != nullptr && braid_work_wait(work, -1) == 0;
        braid_work_free(work);
        if (!succeeded) return failure();

        for (unsigned index = 0; index < element_count; ++index) {
            if (values[index] == (index + round) * (size * (size + 1) / 2)) continue;
            std::printf("element %u is wrong\n", index);
            return 2;
        }
        std::fputs("round\n", stderr);
    }
    return 0;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 5) return 2;
    const int rank = std::stoi(argv[1]);
    const int size = std::stoi(argv[2]);
    const std::filesystem::path folder = argv[3];

    braid_group* group = braid_group_create(rank, size, nullptr);
    if (group == nullptr) return failure();
    const std::vector<std::string> addresses =
        exchange_addresses(braid_group_address(group), rank, size, folder);
    std::vector<const char*> pointers(size);
    std::ranges::transform(addresses, pointers.begin(), [](const std::string& text) { return text.c_str(); });
    if (braid_group_connect(group, pointers.data()) != 0) return failure();
    braid_group_set_timeout(group, std::stoull(argv[4]));

    const int result = run_rounds(group, rank, size, folder / "stop");
    braid_group_close(group);
    return result;
}
