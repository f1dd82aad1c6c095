// What `braid status` prints.
#pragma once

#include <string>
#include <string_view>

#include "daemon/engine/status.hpp"

namespace braid::cli {

std::string_view state_name(const engine::PortStatus& port);
std::string_view state_name(engine::PathState state);

std::string status_text(const engine::HostStatus& host);

}  // namespace braid::cli
