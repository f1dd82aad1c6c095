// The sections `apps` and `users`. Both calls throw Error.
#pragma once

#include <vector>

#include "config/field.hpp"
#include "config/machine.hpp"
#include "sched/rules.hpp"

namespace braid::config {

/// In order of name, so that equal sections give equal lists.
std::vector<sched::ApplicationRule> read_apps(const Field& field, const Machine& machine);

/// In order of user id.
std::vector<sched::UserRule> read_users(const Field& field, const Machine& machine);

}  // namespace braid::config
