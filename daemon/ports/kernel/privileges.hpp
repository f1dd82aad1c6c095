#pragma once

#include <linux/capability.h>

#include "base/rate.hpp"

namespace braid::ports {

/// `capability` is such as CAP_NET_RAW.
bool has_capability(unsigned capability);

/// Throws std::runtime_error unless this process may lock that much memory.
void check_lockable(Bytes bytes);

}  // namespace braid::ports
