#include "daemon/runtime/affinity.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <stdexcept>
#include <thread>

namespace braid::runtime {

bool pin_this_thread(unsigned cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    return ::sched_setaffinity(0, sizeof set, &set) == 0;
}

void check_cpus(std::span<const unsigned> cpus) {
    // Only trying tells: an isolated CPU is outside our affinity, and yet is the best one to be given.
    auto refused = cpus.end();
    std::thread{[&] { refused = std::ranges::find_if_not(cpus, pin_this_thread); }}.join();
    if (refused != cpus.end()) {
        throw std::runtime_error{fmt::format(
            "cores.cpus: CPU {} is missing, offline or outside this process's cpuset: see \"lscpu\"",
            *refused)};
    }
}

}  // namespace braid::runtime
