#pragma once

#include <string>
#include <string_view>

#include "base/secret.hpp"

namespace braid::membership {

/// The secret of one invitation: 128 random bits, which people copy as hexadecimal digits.
class InvitationCode {
public:
    static InvitationCode random();
    /// Ignores letter case, hyphens and white space. Throws Refusal.
    static InvitationCode parse(std::string_view text);

    /// Six groups of six digits. The last four are a check, so that a slip in copying is named at once.
    [[nodiscard]] std::string to_string() const;
    /// For the Noise handshake.
    [[nodiscard]] Secret psk() const;

    bool operator==(const InvitationCode&) const = default;

private:
    Secret secret_;  ///< The first half; the rest is zeros.
};

}  // namespace braid::membership
