#include "config/sharing.hpp"

#include <fmt/format.h>

#include <limits>

#include "config/values.hpp"

namespace braid::config {
namespace {

/// A name comes first, as it does for chown: some sites have user names that are all digits.
sched::UserId user_named(const std::string& name, const Field& place, const Machine& machine) {
    if (const auto user = machine.find_user(name)) return *user;
    const auto number = parse_count(name);
    if (!number || *number >= std::numeric_limits<sched::UserId>::max()) {
        place.refuse(
            fmt::format("this host has no user \"{}\": give a name that \"id\" knows, or a uid", name));
    }
    return static_cast<sched::UserId>(*number);
}

sched::ApplicationRule read_app(const std::string& name, const Field& field, const Machine& machine) {
    field.checking([&] { check_application_name(name); });
    const Field::Section section = field.entries({"weight", "limit", "user"});
    sched::ApplicationRule rule{.name = name};
    if (const Field* weight = find(section, "weight")) rule.weight = weight->read(parse_weight);
    if (const Field* limit = find(section, "limit")) rule.limit = limit->read(parse_limit);
    if (const Field* user = find(section, "user")) rule.user = user_named(user->text(), *user, machine);
    return rule;
}

}  // namespace

std::vector<sched::ApplicationRule> read_apps(const Field& field, const Machine& machine) {
    std::vector<sched::ApplicationRule> rules;
    for (const auto& [name, entry] : field.named_entries("train: {weight: 4}")) {
        rules.push_back(read_app(name, entry, machine));
    }
    return rules;
}

std::vector<sched::UserRule> read_users(const Field& field, const Machine& machine) {
    std::map<sched::UserId, Field> entries;
    for (const auto& [name, entry] : field.named_entries("guest: {limit: 1G}")) {
        const auto [other, is_new] = entries.emplace(user_named(name, entry, machine), entry);
        if (!is_new) entry.refuse(fmt::format("this is the same user as on line {}", other->second.line()));
    }

    std::vector<sched::UserRule> rules;
    for (const auto& [user, entry] : entries) {
        const Field::Section section = entry.entries({"limit"});
        const Field* given = find(section, "limit");
        if (const auto limit = given ? given->read(parse_limit) : std::nullopt)
            rules.push_back({user, *limit});
    }
    return rules;
}

}  // namespace braid::config
