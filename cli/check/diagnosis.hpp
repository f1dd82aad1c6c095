#pragma once

#include "cli/check/findings.hpp"

namespace braid::cli::check {

/// Hosts' problems first, then those of ports. A cable that is at fault is listed for each of its ends.
std::vector<Problem> diagnose(const Findings& findings);

}  // namespace braid::cli::check
