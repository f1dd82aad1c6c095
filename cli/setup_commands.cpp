#include "cli/setup_commands.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>

#include "cli/console.hpp"
#include "cli/setup/binding.hpp"
#include "cli/setup/doctor.hpp"
#include "cli/setup/first_config.hpp"
#include "cli/setup/keys.hpp"
#include "cli/text.hpp"
#include "config/key_file.hpp"
#include "daemon/control/control_client.hpp"

namespace braid::cli {
namespace {

void follow(const setup::Plan& plan, bool dry_run) {
    for (const auto& refusal : plan.refusals) complain(refusal);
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
    "\nThis host begins as a cluster of one. Once the daemons run, make one cluster of them:\n"
    "  sudo braid invite       # on one host; prints a code\n"
    "  sudo braid join         # on each of the others; asks for the code\n";

std::string next_steps(const setup::System& system, const setup::Inventory& inventory,
                       const setup::FirstConfig& written, const std::string& file,
                       const std::string& key_file) {
    setup::Findings findings;
    setup::check_ports(system, inventory, written.ports, findings);
    if (!key_file.empty() && key_file != "none" && setup::is_for_service(system, file)) {
        setup::check_key_for_service(system, config::this_machine(), key_file, findings);
    }
    std::vector<std::string> commands;
    for (const auto& finding : findings) {
        if (finding.severity != setup::Severity::note && !finding.command.empty())
            commands.push_back(finding.command);
    }
    commands.push_back(file == config::default_file
                           ? "sudo braid doctor"
                           : "sudo braid doctor --config " + setup::shell_word(file));
    commands.push_back(setup::start_command(system, file));

    std::vector<std::string> devices;
    devices.reserve(written.ports.size());
    for (const auto& port : written.ports) devices.push_back(port.device);
    std::string text =
        printable(fmt::format("Wrote {}, for {}. Next:", file, fmt::join(devices, ", "))) + '\n';
    for (const auto& command : commands) text += fmt::format("  {}\n", printable(command));
    for (const auto& finding : findings) {
        if (finding.topic == "key" && finding.command.empty())
            text += printable(fmt::format("But {}: {}.", finding.message, finding.advice)) + '\n';
    }
    return key_file.empty() ? text.append(steps_to_a_cluster) : text;
}

}  // namespace

void run_doctor(const DoctorSettings& settings) {
    const setup::System system;
    const setup::Diagnosis diagnosis = setup::diagnose(
        system, {system, setup::read_network()},
        {.config_file = settings.config_file,
         .machine = config::this_machine(),
         .run_dir = chosen_run_dir(),
         .ask_daemon = [](const auto& run_dir) { return control::ControlClient{run_dir}.status(); }});
    print(settings.json ? diagnosis_json(diagnosis) : diagnosis_text(diagnosis));
    if (diagnosis.has_errors()) throw AlreadyReported{};
}

void run_init(const InitSettings& settings) {
    const setup::System system;
    const setup::Inventory inventory{system, setup::read_network()};
    const setup::KeySettings keys = chosen_keys(settings);
    const setup::FirstConfig written =
        setup::first_config(system, inventory, settings.nics, chosen_run_dir(), keys);
    if (settings.output == "-") {
        print(written.text);
        return;
    }
    setup::save_config(system, settings.output, written.text, settings.force);
    print(next_steps(system, inventory, written, settings.output, keys.key_file));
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
