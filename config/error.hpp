#pragma once

#include <stdexcept>
#include <string>

#include "config/values.hpp"

namespace braid::config {

/// Reads "file:line: key: what is wrong, and the fix".
class Error : public std::runtime_error {
public:
    explicit Error(const std::string& message) : std::runtime_error(printable(message)) {}
};

}  // namespace braid::config
