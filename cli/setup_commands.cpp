#include "cli/setup_commands.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <stdexcept>

#include "cli/bind/binding.hpp"
#include "cli/doctor/doctor.hpp"
#include "cli/init/first_config.hpp"
#include "cli/init/new_key.hpp"
#include "cli/init/set_key_file.hpp"
#include "cli/output/console.hpp"
#include "cli/output/text.hpp"
#include "config/key_file.hpp"
#include "control/client.hpp"

namespace braid::cli {
namespace {

void follow(const setup::Plan& plan, bool dry_run) {
    for (const auto& refusal : plan.refusals) print_diagnostic(refusal);
    if (!plan.refusals.empty()) throw AlreadyReported{};

    if (!dry_run && !plan.steps.empty()) {
        if (::geteuid() != 0) throw std::runtime_error("changing a NIC's driver needs root: use sudo");
        // Ctrl-C or a lost terminal must not leave a NIC between two drivers.
        for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) std::signal(number, SIG_IGN);
        setup::carry_out(plan);
    }
    std::string text = dry_run ? "Dry run: nothing was changed. The steps would be:\n" : "Done:\n";
    if (plan.steps.empty()) text = "Nothing to do.\n";
    for (const auto& step : plan.steps) text += fmt::format("  {}\n", printable(step.description));
    if (!dry_run || plan.steps.empty()) {
        for (const auto& outcome : plan.outcomes) text += printable(outcome) + '\n';
    }
    print(text);
}

/// Empty if the environment names none.
std::string chosen_run_dir() {
    const char* chosen = std::getenv("BRAID_RUN_DIR");
    return chosen ? chosen : "";
}

/// Replacing a configuration must not take the host out of its cluster, so what says where its key is stays.
setup::KeySettings chosen_keys(const InitSettings& settings) {
    if (!settings.key_file.empty()) {
        config::read_keys(settings.key_file);
        return {.key_file = std::filesystem::absolute(settings.key_file)};
    }
    if (std::error_code ignored;
        settings.output == "-" || !std::filesystem::is_regular_file(settings.output, ignored))
        return {};
    try {
        config::Machine machine = config::this_machine();
        machine.state_dir.clear();
        const config::Config old = config::load(std::filesystem::absolute(settings.output), machine);
        return {.key_file = old.key_source == config::KeySource::none ? "none" : old.key_file.value_or(""),
                .state_dir = old.state_dir};
    } catch (const config::Error&) {
        return {};
    }
}

constexpr std::string_view steps_to_a_cluster =
    "\nUnless this host has joined its cluster already, do that once the daemons run:\n"
    "  sudo braid invite       # on one host; prints a code\n"
    "  sudo braid join         # on each of the others; asks for the code\n";

/// The commands that fix `findings`, then `commands`, then what no command fixes.
std::string steps_text(const setup::Findings& findings, const std::vector<std::string>& commands) {
    std::string steps;
    std::string reservations;
    for (const auto& finding : findings) {
        if (finding.severity == setup::Severity::note) continue;
        if (finding.command.empty()) {
            reservations += printable(fmt::format("But {}: {}.", finding.message, finding.advice)) + '\n';
        } else {
            steps += fmt::format("  {}\n", printable(finding.command));
        }
    }
    for (const auto& command : commands) steps += fmt::format("  {}\n", printable(command));
    return steps + reservations;
}

std::string next_steps(const setup::System& system, setup::Findings findings, const std::string& file,
                       const std::string& key_file) {
    if (!key_file.empty() && key_file != "none" && setup::is_for_service(system, file)) {
        setup::check_key_for_service(system, config::this_machine(), key_file, findings);
    }
    const std::string doctor = file == config::default_file
                                   ? "sudo braid doctor"
                                   : "sudo braid doctor --config " + setup::shell_word(file);
    std::string text = steps_text(findings, {doctor, setup::start_command(system, file)});
    return key_file.empty() ? text.append(steps_to_a_cluster) : text;
}

bool sets_only_the_key(const InitSettings& settings) {
    std::error_code ignored;
    return !settings.key_file.empty() && !settings.force && settings.output != "-" &&
           std::filesystem::is_regular_file(settings.output, ignored);
}

void set_only_the_key(const setup::System& system, const InitSettings& settings,
                      const std::string& key_file) {
    const std::string& file = settings.output;
    const bool changed = setup::set_key_file(system, config::this_machine(), file, key_file, settings.nics);
    print(printable(changed ? fmt::format("Set key_file to {} in {}, and kept the rest.", key_file, file)
                            : fmt::format("{} has {} as its key_file already.", file, key_file)) +
          " A daemon that runs with another key needs a restart. Next:\n" +
          next_steps(system, {}, file, key_file));
}

}  // namespace

void run_doctor(const DoctorSettings& settings) {
    const setup::System system;
    const setup::Diagnosis diagnosis = setup::diagnose(
        system, {system, setup::read_network()},
        {.config_file = settings.config_file,
         .machine = config::this_machine(),
         .run_dir = chosen_run_dir(),
         .ask_daemon = [](const auto& run_dir) { return control::ControlClient{run_dir}.status(); },
         .watch_traffic = setup::watch_traffic,
         .probe_firewall = setup::probe_firewall});
    print(settings.json ? diagnosis_json(diagnosis) : diagnosis_text(diagnosis));
    if (diagnosis.has_errors()) throw AlreadyReported{};
}

void run_init(const InitSettings& settings) {
    const setup::System system;
    const setup::KeySettings keys = chosen_keys(settings);
    if (sets_only_the_key(settings)) return set_only_the_key(system, settings, keys.key_file);

    const setup::Inventory inventory{system, setup::read_network()};
    const setup::FirstConfig written =
        setup::first_config(system, inventory, settings.nics, chosen_run_dir(), keys);
    if (settings.output == "-") {
        print(written.text);
        return;
    }
    setup::save_config(system, settings.output, written.text, settings.force);

    setup::Findings findings;
    setup::check_ports(system, inventory, written.ports, findings);
    std::vector<std::string> devices(written.ports.size());
    std::ranges::transform(written.ports, devices.begin(), &config::Port::device);
    for (const auto& reason : written.reasons) print(printable(reason) + ".\n");
    print(printable(fmt::format("Wrote {}, for {}. Next:", settings.output, fmt::join(devices, ", "))) +
          '\n' + next_steps(system, findings, settings.output, keys.key_file));
}

void run_keygen(const std::string& file) {
    const std::string id = setup::write_new_key(setup::System{}, file);
    const std::filesystem::path copy = std::filesystem::path{file}.filename();
    const bool in_place = file == config::usual_key_file;
    print(fmt::format(
        "Wrote key {} to {}. Copy it to every {}host, and install it there for the service:\n  {}\n", id,
        printable(file), in_place ? "other " : "", printable(setup::install_key_command(copy))));
    if (in_place) print(fmt::format("On this host:\n  sudo chown braid {}\n", file));
}

void bind_nics(const BindSettings& settings) {
    setup::System system;
    const setup::Inventory inventory{system, setup::read_network()};
    follow(setup::plan_bind(system, inventory, settings.nics, settings.force), settings.dry_run);
}

void unbind_nics(const BindSettings& settings) {
    setup::System system;
    const setup::Inventory inventory{system, setup::read_network()};
    follow(setup::plan_unbind(system, inventory, settings.nics), settings.dry_run);
}

}  // namespace braid::cli
