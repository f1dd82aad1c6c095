#pragma once

#include "cli/check/findings.hpp"

namespace braid::cli::check {

/// The slower port's, unless that says nothing.
std::optional<Rate> true_speed(const Findings& findings, Direction direction);
/// The most that a cable without a true speed has carried.
Rate best_among_nominal(const Findings& findings);

/// Those that carried far less than their ports should, for no reason that the check knows.
std::vector<Direction> slow_directions(const Findings& findings);

}  // namespace braid::cli::check
