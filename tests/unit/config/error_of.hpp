#pragma once

#include <string>

#include "config/config.hpp"

namespace braid::config {

/// The message of the Error that `action` throws, or "accepted".
template <class Action>
std::string error_of(Action action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return "accepted";
}

}  // namespace braid::config
