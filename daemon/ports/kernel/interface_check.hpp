#pragma once

#include "config/config.hpp"
#include "daemon/ports/kernel/interface.hpp"

namespace braid::ports {

/// The interface that a port names. Throws std::runtime_error if there is none, or it does not suit the port.
Interface checked_interface(const config::Port& settings);

}  // namespace braid::ports
