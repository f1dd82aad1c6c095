#pragma once

#include <stdexcept>

namespace braid::membership {

/// An operator's request that changed nothing. The message names the cause and the fix, and never a secret.
class Refusal : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

}  // namespace braid::membership
