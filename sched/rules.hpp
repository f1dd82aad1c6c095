// What an operator has said about who gets how much. It holds for each direction, and counts payload.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/rate.hpp"

namespace braid::sched {

using UserId = std::uint32_t;

inline constexpr double min_weight = 0.01;
inline constexpr double max_weight = 10'000;
inline constexpr Rate min_limit = Rate::from_bits_per_second(1000);

struct ApplicationRule {
    std::string name;
    std::optional<UserId> user;  ///< Empty: whoever runs an application of this name.
    double weight = 1;
    std::optional<Rate> limit;

    bool operator==(const ApplicationRule&) const = default;
};

/// For all of a user's applications together.
struct UserRule {
    UserId user = 0;
    Rate limit;

    bool operator==(const UserRule&) const = default;
};

struct Rules {
    std::vector<ApplicationRule> applications;  ///< At most one for a name.
    std::vector<UserRule> users;

    [[nodiscard]] const ApplicationRule* find(std::string_view name, UserId user) const {
        const auto rule = std::ranges::find(applications, name, &ApplicationRule::name);
        return rule != applications.end() && rule->user.value_or(user) == user ? &*rule : nullptr;
    }

    [[nodiscard]] std::optional<Rate> limit_of(UserId user) const {
        const auto rule = std::ranges::find(users, user, &UserRule::user);
        return rule == users.end() ? std::nullopt : std::optional(rule->limit);
    }

    bool operator==(const Rules&) const = default;
};

/// How many workers may run.
struct CoreRange {
    std::size_t min = 1;
    std::size_t max = 1;

    bool operator==(const CoreRange&) const = default;
};

}  // namespace braid::sched
