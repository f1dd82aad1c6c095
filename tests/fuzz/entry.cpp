// libFuzzer's way in. BRAID_FUZZ_TARGET names the target, so that one program serves for all.
#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/targets.hpp"

namespace braid::fuzz {
namespace {

const Target& chosen_target() {
    const char* name = std::getenv("BRAID_FUZZ_TARGET");
    const auto* found = std::ranges::find(targets, name != nullptr ? name : "", &Target::name);
    expect(found != targets.end(), "BRAID_FUZZ_TARGET must name a folder of tests/fuzz/inputs");
    return *found;
}

}  // namespace
}  // namespace braid::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const braid::fuzz::Target& target = braid::fuzz::chosen_target();
    target.feed(std::as_bytes(std::span(data, size)));
    return 0;
}
