#include "daemon/runtime/live_settings.hpp"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "config/values.hpp"

namespace braid::runtime {
namespace {

using Keys = std::vector<std::string>;

Keys keys_where_true(std::initializer_list<std::pair<const char*, bool>> candidates) {
    Keys keys;
    for (const auto& [key, wanted] : candidates) {
        if (wanted) keys.emplace_back(key);
    }
    return keys;
}

Keys differences(const config::Config& a, const config::Config& b) {
    return keys_where_true({{"name", a.name != b.name},
                            {"run_dir", a.run_dir != b.run_dir},
                            {"state_dir", a.state_dir != b.state_dir},
                            {"ports", a.ports != b.ports},
                            {"peers", a.peers != b.peers},
                            {"peer_timeout", a.peer_timeout != b.peer_timeout},
                            {"cores.cpus", a.cores.cpus != b.cores.cpus},
                            {"cores.min", a.cores.range.min != b.cores.range.min},
                            {"cores.max", a.cores.range.max != b.cores.range.max},
                            {"cores.idle", a.cores.idle != b.cores.idle},
                            {"apps", a.rules.applications != b.rules.applications},
                            {"users", a.rules.users != b.rules.users},
                            {"key_file", a.key_source != b.key_source || a.keys != b.keys},
                            {"metrics", a.metrics != b.metrics}});
}

void check(const control::RateChange& change) {
    try {
        config::check_application_name(change.application);
        if (change.weight) config::check_weight(*change.weight);
        if (change.limit) config::check_limit(*change.limit);
    } catch (const config::BadValue& error) {
        throw control::Refusal{error.what()};
    }
    if (change.limit && change.remove_limit) {
        throw control::Refusal{"a limit cannot be both set and removed: ask for one of the two"};
    }
}

void log_outcome(const control::Reloaded& outcome) {
    if (outcome.applied.empty()) {
        spdlog::info("reloaded {}: nothing to apply", outcome.file);
    } else {
        spdlog::info("reloaded {}: applied {}", outcome.file, fmt::join(outcome.applied, ", "));
    }
    if (!outcome.need_restart.empty()) {
        spdlog::warn("restart the daemon to apply {}", fmt::join(outcome.need_restart, ", "));
    }
}

}  // namespace

LiveSettings::LiveSettings(engine::Engine& engine, std::filesystem::path file, config::Config config,
                           config::Machine machine, ChangePorts change_ports)
    : engine_(engine),
      file_(std::move(file)),
      machine_(std::move(machine)),
      change_ports_(std::move(change_ports)),
      running_(std::move(config)) {
    std::vector<std::string> devices(running_.ports.size());
    std::ranges::transform(running_.ports, devices.begin(), &config::Port::device);
    unused_nics_.find(devices);  // For the log.
}

bool LiveSettings::set_drained(std::string_view device, bool drained) {
    return engine_.set_drained(device, drained);
}

sched::ApplicationRule LiveSettings::set_rate(const control::RateChange& change) {
    check(change);
    const std::lock_guard lock{mutex_};
    std::vector<sched::ApplicationRule>& rules = running_.rules.applications;
    auto rule = std::ranges::lower_bound(rules, change.application, {}, &sched::ApplicationRule::name);
    if (rule == rules.end() || rule->name != change.application) {
        // Having a rule gives an application its own share, so none is made unless something is set.
        if (!change.weight && !change.limit) return {.name = change.application};
        rule = rules.insert(rule, {.name = change.application});
    }
    if (change.weight) rule->weight = *change.weight;
    if (change.limit || change.remove_limit) rule->limit = change.limit;

    engine_.set_rules(running_.rules);
    spdlog::info(
        "application \"{}\" has weight {:g} and {}", rule->name, rule->weight,
        rule->limit ? fmt::format("a limit of {:g} Mbit/s", *rule->limit / Rate::megabits(1)) : "no limit");
    return *rule;
}

sched::CoreRange LiveSettings::set_cores(std::optional<std::size_t> min, std::optional<std::size_t> max) {
    const std::lock_guard lock{mutex_};
    sched::CoreRange& range = running_.cores.range;
    try {
        range = config::with_bounds(range, min, max, config::core_room(running_, machine_));
    } catch (const config::BadValue& error) {
        throw control::Refusal{error.what()};
    }
    engine_.set_cores(range);
    spdlog::info("workers range from {} to {}", range.min, range.max);
    return range;
}

control::Reloaded LiveSettings::reload() {
    const std::lock_guard lock{mutex_};
    const config::Config wanted = read_file();
    const config::Config before = running_;
    // First, since it alone can still refuse.
    apply_ports(wanted.ports);
    running_.peers = wanted.peers;
    engine_.set_listed_peers(running_.peers);
    running_.rules = wanted.rules;
    if (can_run_now(wanted.cores)) running_.cores.range = wanted.cores.range;
    engine_.set_rules(running_.rules);
    engine_.set_cores(running_.cores.range);
    // Only from one key file to another: the source of the keys is fixed at the start.
    if (!running_.keys.empty() && !wanted.keys.empty() && running_.keys != wanted.keys) {
        running_.keys = wanted.keys;
        engine_.replace_keys(running_.keys);
        log_keys();
    }

    control::Reloaded outcome{.file = file_.string(),
                              .applied = differences(before, running_),
                              .need_restart = differences(running_, wanted)};
    log_outcome(outcome);
    return outcome;
}

void LiveSettings::apply_ports(const std::vector<config::Port>& wanted) {
    try {
        // Even if they seem the same, since an earlier change may have failed half way.
        if (change_ports_(wanted)) running_.ports = wanted;
    } catch (const std::runtime_error& error) {
        throw control::Refusal{fmt::format("{}: {}", file_.string(), error.what())};
    }
}

engine::HostStatus LiveSettings::status() const {
    engine::HostStatus status = engine_.status();
    unused_nics_.add_to(status);
    return status;
}

void LiveSettings::log_keys() const {
    const std::vector<std::string> ids = engine_.status().key_ids;
    if (ids.empty()) {
        spdlog::warn(
            "the cluster is open: with \"key_file: none\", any host on its networks can join, and read the "
            "traffic");
    } else {
        spdlog::info("peers are authenticated and traffic is encrypted, with key {}", fmt::join(ids, " or "));
    }
}

config::Config LiveSettings::read_file() const {
    // Opening a pipe again could block for ever.
    if (std::error_code ignored; std::filesystem::is_other(file_, ignored)) {
        throw control::Refusal{fmt::format(
            "{} is not a regular file, so it cannot be read again: restart the daemon", file_.string())};
    }
    try {
        return config::load_with_keys(file_, machine_);
    } catch (const config::Error& error) {
        throw control::Refusal{error.what()};
    }
}

/// A range that counts on ports or CPUs which only a restart brings waits for that restart.
bool LiveSettings::can_run_now(const config::Cores& cores) const {
    const config::CoreRoom room = config::core_room(running_, machine_);
    return !config::obstacle_to(cores.range.min, room) &&
           (cores.cpus == running_.cores.cpus || cores.range.max <= room.cpus);
}

}  // namespace braid::runtime
