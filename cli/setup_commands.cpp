#include "cli/setup_commands.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>

#include "cli/console.hpp"
#include "cli/setup/binding.hpp"
#include "cli/text.hpp"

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

}  // namespace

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
