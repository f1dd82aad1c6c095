#include <filesystem>
#include <fstream>
#include <iterator>
#include <vector>

#include "tests/catch.hpp"
#include "tests/fuzz/targets.hpp"

namespace braid::fuzz {

TEST_CASE("fuzz targets pass their seeds, and every input that once found a fault") {
    for (const Target& target : targets) {
        const std::filesystem::path folder = std::filesystem::path(BRAID_FUZZ_INPUTS) / target.name;
        REQUIRE_FALSE(std::filesystem::is_empty(folder));
        for (const auto& file : std::filesystem::directory_iterator(folder)) {
            std::ifstream stream(file.path(), std::ios::binary);
            const std::vector<char> input(std::istreambuf_iterator<char>(stream), {});
            INFO(file.path());
            CHECK_NOTHROW(target.feed(std::as_bytes(std::span(input))));
        }
    }
}

}  // namespace braid::fuzz
