#pragma once

#include <span>

namespace braid::runtime {

/// False if the kernel refuses.
bool pin_this_thread(unsigned cpu);

/// Throws std::runtime_error unless a thread can be pinned to each of them.
void check_cpus(std::span<const unsigned> cpus);

}  // namespace braid::runtime
