#pragma once

#include "cli/check/findings.hpp"

namespace braid::cli::check {

/// The cabling, the tables of cables and of pairs, and the problems.
std::string check_text(const Findings& findings, const std::vector<Problem>& problems);
std::string check_json(const Findings& findings, const std::vector<Problem>& problems);

}  // namespace braid::cli::check
