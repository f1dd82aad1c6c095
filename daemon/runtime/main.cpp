#include <spdlog/cfg/env.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/sinks/systemd_sink.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sysexits.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>
#include <string_view>

#include "config/config.hpp"
#include "daemon/runtime/daemon.hpp"
#include "daemon/runtime/heap_reserve.hpp"
#include "daemon/runtime/service_manager.hpp"
#include "daemon/runtime/signals.hpp"
#include "daemon/runtime/threads/affinity.hpp"
#include "daemon/runtime/threads/clock.hpp"
#include "os/memory_shortage.hpp"

namespace braid::runtime {
namespace {

/// docs/reference/commands.md and braidd(8) are made from it.
constexpr std::string_view help = R"(Usage: braidd [OPTIONS]

Bond this host's NICs into reliable streams.

Arguments:
  -c, --config FILE     The configuration (default: {})
  --check               Only validate it and its key file; touch no device
  --version             Print the version
  -h, --help            Print this help

It runs in the foreground, and logs `ready` to standard error once clients can
connect. `SPDLOG_LEVEL=debug` adds DPDK's own messages.

SIGHUP reloads. On SIGTERM or SIGINT it drains the streams that have ended,
fails the others, tells its peers and exits with 0. A restart after `kill -9`
needs no clean-up. The exit code is 1 on failure, 2 for wrong usage, and 78 for
a bad configuration under systemd.
)";

constexpr int exit_wrong_usage = 2;

/// Several, so that a thread which is late once does not cost the daemon its life.
constexpr int checks_per_watchdog_timeout = 6;
/// The unit's time-out is long, to outlast a pause of the whole host. A stuck thread need not wait for it.
constexpr Duration longest_check_interval = 5s;

/// How long a removed run_dir or a new NIC goes unnoticed, against how often an idle daemon wakes.
constexpr Duration housekeeping_interval = 500ms;

void start_log() {
    // The journal keeps each line's time and level itself.
    spdlog::set_default_logger(service_manager::takes_log() ? spdlog::systemd_logger_mt("braidd")
                                                            : spdlog::stderr_color_mt("braidd"));
    spdlog::set_pattern("%Y-%m-%d %T.%e %^%l%$: %v");
    spdlog::cfg::load_env_levels();
}

/// Each stream takes descriptors, and each af_packet port locked memory.
void raise_limits() {
    for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
        rlimit limit{};
        if (::getrlimit(resource, &limit) != 0) continue;
        limit.rlim_cur = limit.rlim_max;
        ::setrlimit(resource, &limit);
    }
}

/// False if the daemon cannot go on.
bool attend_until_stopped(Daemon& daemon, HeapReserve& reserve, const Signals& signals) {
    std::optional<Duration> check_interval = service_manager::watchdog_timeout();
    if (check_interval)
        check_interval = std::min(*check_interval / checks_per_watchdog_timeout, longest_check_interval);
    const Duration pause = std::min(housekeeping_interval, check_interval.value_or(housekeeping_interval));
    Instant checked_at = read_clock();
    int checks_missed = 0;
    while (true) {
        const Signals::Request request = signals.wait(pause);
        if (request == Signals::Request::stop) return true;
        try {
            reserve.refill();
            if (request == Signals::Request::reload) daemon.reload();
            if (!daemon.keep_run_directory()) return false;
            daemon.keep_ports();
            if (check_interval && read_clock() - checked_at >= *check_interval) {
                checks_missed = daemon.responsive(*check_interval) ? 0 : checks_missed + 1;
                if (checks_missed == 0) service_manager::say_alive();
                if (checks_missed == checks_per_watchdog_timeout) service_manager::say_stuck();
                checked_at = read_clock();
            }
        } catch (const std::bad_alloc&) {
            spdlog::error(os::out_of_memory_text);
        }
    }
}

/// Returns the exit status.
int serve(const std::string& file, const config::Config& config, const config::Machine& machine) {
    HeapReserve reserve;
    const Signals signals;
    start_log();
    raise_limits();
    // A core dump would hold the keys.
    if (config.key_source != config::KeySource::none) ::prctl(PR_SET_DUMPABLE, 0);
    // Every user's clients must be able to enter run_dir, and the directories made above it.
    ::umask(022);
    check_cpus(config.cores.cpus);

    Daemon daemon{file, config, machine};
    spdlog::info("ready: {} serves clients in {}", config.name, config.run_dir.string());
    service_manager::say_ready();
    const bool asked_to_stop = attend_until_stopped(daemon, reserve, signals);
    service_manager::say_stopping();
    spdlog::info("stopping");
    daemon.wind_down(signals);
    return asked_to_stop ? EXIT_SUCCESS : EXIT_FAILURE;
}

/// systemd has only the status to tell it that a restart would not help.
int exit_status_for(const std::exception& error) {
    const bool bad_file = dynamic_cast<const config::Error*>(&error) != nullptr;
    return bad_file && service_manager::present() ? EX_CONFIG : EXIT_FAILURE;
}

int run(int argc, char** argv) {
    std::string file{config::default_file};
    bool check_only = false;

    CLI::App command{"", "braidd"};
    command.formatter_fn([](const auto&...) { return fmt::format(help, config::default_file); });
    command.add_option("-c,--config", file)->type_name("FILE");
    command.add_flag("--check", check_only);
    command.set_version_flag("--version", "braidd " BRAID_VERSION);
    try {
        command.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return command.exit(error) == 0 ? EXIT_SUCCESS : exit_wrong_usage;
    }

    const config::Machine machine = config::this_machine();
    const config::Config config = config::load_with_keys(file, machine);
    if (!check_only) return serve(file, config, machine);
    fmt::print("{} is valid\n", file);
    return EXIT_SUCCESS;
}

}  // namespace
}  // namespace braid::runtime

int main(int argc, char** argv) {
    try {
        return braid::runtime::run(argc, argv);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "braidd: %s\n", error.what());
        return braid::runtime::exit_status_for(error);
    }
}
