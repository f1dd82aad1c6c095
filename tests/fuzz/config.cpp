// The input is read as a configuration file, and as a key file.
#include "config/config.hpp"

#include "config/key_file.hpp"
#include "tests/fuzz/targets.hpp"

namespace braid::fuzz {
namespace {

void check_as_configuration(const std::string& text) {
    const config::Machine machine{
        .host_name = "node-a", .allowed_cpus = {0, 1, 2, 3}, .find_user = [](const std::string& name) {
            return name == "ml" ? std::optional<sched::UserId>(1000) : std::nullopt;
        }};
    try {
        const config::Config read = config::parse(text, "braid.yaml", machine);
        const std::size_t lanes = config::lane_count(read.ports);
        expect(lanes >= 1 && lanes <= config::max_lanes, "the lanes are within their limit");
        expect(read.cores.range.min >= 1 && read.cores.range.min <= read.cores.range.max,
               "the cores are a range");
        expect(!read.name.empty() && read.peer_timeout > Duration{}, "the name and the time-out are usable");
        for (const sched::ApplicationRule& rule : read.rules.applications)
            expect(rule.weight > 0 && (!rule.limit || *rule.limit > Rate{}), "a rule starves nobody");
    } catch (const config::Error& error) {
        expect(std::string_view(error.what()).starts_with("braid.yaml"), "a refusal names the file");
    }
}

void check_as_keys(const std::string& text) {
    std::vector<Secret> keys;
    try {
        keys = config::parse_keys(text, "the-key");
    } catch (const config::Error& error) {
        return expect(std::string_view(error.what()).find("the-key") != std::string_view::npos,
                      "a refusal names the file");
    }
    expect(!keys.empty() && keys.size() <= max_cluster_keys, "there are one or two keys");
    expect(config::parse_keys(config::key_line(keys[0]), "the-key")[0] == keys[0],
           "a key can be written and read again");
}

}  // namespace

void feed_config(Input input) {
    const std::string text(reinterpret_cast<const char*>(input.data()), input.size());
    check_as_configuration(text);
    check_as_keys(text);
}

}  // namespace braid::fuzz
