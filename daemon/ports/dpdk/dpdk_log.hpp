// DPDK's log, which is one per process. It goes to spdlog at debug level, since drivers report as errors
// what is routine to us, such as each retry. A real failure is thrown instead, in DPDK's own words.
#pragma once

#include <string_view>

namespace braid::ports {

/// Call before starting DPDK.
void capture_dpdk_log();

/// Call before a step that can fail, so that older complaints are not taken for its cause.
void forget_dpdk_complaints();

/// Throws std::runtime_error with the first thing that DPDK has complained of, or else with `error_number`.
[[noreturn]] void throw_dpdk_failure(std::string_view what, int error_number);

}  // namespace braid::ports
