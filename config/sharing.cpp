#include "config/sharing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "config/source_text.hpp"
#include "config/values.hpp"

namespace braid::config {
namespace {

/// A name comes first, as it does for chown: some sites have user names that are all digits.
sched::UserId user_named(const std::string& name, const Field& place, const Machine& machine) {
    if (const auto user = machine.find_user(name)) return *user;
    const auto number = parse_count(name);
    if (!number || *number >= std::numeric_limits<sched::UserId>::max()) {
        if (const std::string slip = missing_space_in(name); !slip.empty()) place.refuse(slip);
        place.refuse(
            fmt::format("this host has no user \"{}\": give a name that \"id\" knows, or a uid", name));
    }
    return static_cast<sched::UserId>(*number);
}

/// Elsewhere a blank value is the default. Here that would lift a cap, or give one user's share to anyone.
Field::Section read_rule(const Field& field, Field::Words keys) {
    Field::Section section = field.entries(keys);
    if (field.empty()) return section;
    const Field::Section written = field.named_entries({});
    if (const Field* limit = find(written, "limit"); limit && limit->blank())
        limit->refuse("has no value: write a rate such as 500M, or \"none\" for no limit");
    if (const Field* user = find(written, "user"); user && user->blank())
        user->refuse("has no value: name a user, or remove this key for a rule that holds for anyone");
    return section;
}

/// Such as "limit: 5M" beside the name that it belongs under.
void refuse_setting_as_name(const std::string& name, const Field& field, Field::Words keys) {
    if (field.empty() || field.is_section() || std::ranges::count(keys, name) == 0) return;
    field.refuse("this setting stands where a name should: indent it further than the name that it is for");
}

sched::ApplicationRule read_app(const std::string& name, const Field& field, const Machine& machine) {
    const Field::Words keys{"weight", "limit", "user"};
    field.checking([&] { check_application_name(name); });
    refuse_setting_as_name(name, field, keys);
    const Field::Section section = read_rule(field, keys);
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
        refuse_setting_as_name(name, entry, {"limit"});
        const auto [other, is_new] = entries.emplace(user_named(name, entry, machine), entry);
        if (!is_new) entry.refuse(fmt::format("this is the same user as on line {}", other->second.line()));
    }

    std::vector<sched::UserRule> rules;
    for (const auto& [user, entry] : entries) {
        if (entry.blank())
            entry.refuse("has no rule: write one such as {limit: 1G}, or {limit: none} for no limit");
        const Field::Section section = read_rule(entry, {"limit"});
        const Field* given = find(section, "limit");
        if (const auto limit = given ? given->read(parse_limit) : std::nullopt)
            rules.push_back({user, *limit});
    }
    return rules;
}

}  // namespace braid::config
