#pragma once

#include "cli/check/findings.hpp"

namespace braid::cli::check {

/// Of the hosts that are starved, silent, missing or out of reach, or of another version or key.
std::vector<Problem> find_host_faults(const Findings& findings);

}  // namespace braid::cli::check
