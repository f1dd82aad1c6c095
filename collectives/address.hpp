#pragma once

#include <cstdint>
#include <string>

#include "collectives/call.hpp"

namespace braid::collectives {

/// Where a rank waits for the others.
struct Address {
    std::uint64_t token = 0;  ///< Random, so that a stream meant for another job is not taken for a rank's.
    std::uint16_t service = 0;
    std::string ip;  ///< Of one of its ports, if it has any.
    std::string host;

    [[nodiscard]] bool shares_host_with(const Address& other) const {
        return host == other.host && ip == other.ip;
    }

    [[nodiscard]] std::string to_string() const;
    /// Throws ipc::Failure.
    static Address parse(std::string_view text, Rank whose);
};

}  // namespace braid::collectives
