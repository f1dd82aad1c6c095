#include "device.hpp"

#include <algorithm>
#include <atomic>
#include <braid/braid.hpp>
#include <limits>

#include "report.hpp"

namespace braid::nccl {
namespace {

/// Given no speed, NCCL would assume 10 Gbit/s, which is more than most bonds have.
constexpr int megabits_if_unknown = 1000;

std::atomic<int> megabits_per_second = megabits_if_unknown;
std::atomic<bool> announced = false;

int speed_of(const braid_host& host) {
    if (host.bits_per_second == 0) return megabits_if_unknown;
    return static_cast<int>(
        std::clamp<std::uint64_t>(host.bits_per_second / 1'000'000, 1, std::numeric_limits<int>::max()));
}

}  // namespace

void open_device() {
    const auto host = query();
    const int speed = speed_of(*host);
    megabits_per_second = speed;
    if (announced.exchange(true)) return;

    inform("version " BRAID_VERSION " is active on " + std::string(host->name) + " at " +
           std::to_string(speed) + " Mbit/s" + (host->bits_per_second == 0 ? " (assumed)" : "") +
           ", ports up: " + std::to_string(host->links_up));
    // Not a failure: NCCL needs a network even for a job on one host.
    if (host->links_up == 0) {
        warn("no port is up", "only ranks on this host can be reached: see \"braid status\"");
    }
}

int device_megabits_per_second() {
    return megabits_per_second;
}

}  // namespace braid::nccl
