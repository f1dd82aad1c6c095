#pragma once

#include <spdlog/spdlog.h>

#include <filesystem>
#include <functional>
#include <mutex>
#include <span>

#include "config/config.hpp"
#include "daemon/control/operations.hpp"
#include "daemon/control/unused_nics.hpp"
#include "daemon/engine/engine.hpp"

namespace braid::runtime {

/// Checks an operator's changes, logs them and hands them to the engine. Any thread may call.
class LiveSettings final : public control::Operations {
public:
    /// Opens and closes ports to match the list. False if that needs a restart. Throws std::runtime_error.
    using ChangePorts = std::function<bool(std::span<const config::Port>)>;

    /// The engine runs with `config`, which was read from `file` for `machine`.
    LiveSettings(engine::Engine& engine, std::filesystem::path file, config::Config config,
                 config::Machine machine, ChangePorts change_ports);

    [[nodiscard]] engine::HostStatus status() const override;
    bool set_drained(std::string_view device, bool drained) override;
    sched::ApplicationRule set_rate(const control::RateChange& change) override;
    sched::CoreRange set_cores(std::optional<std::size_t> min, std::optional<std::size_t> max) override;
    control::Reloaded reload() override;

    /// Their ids, or that the cluster is open.
    void log_keys() const;

private:
    [[nodiscard]] config::Config read_file() const;
    void apply_ports(const std::vector<config::Port>& wanted);
    [[nodiscard]] bool can_run_now(const config::Cores& cores) const;

    engine::Engine& engine_;
    const std::filesystem::path file_;
    const config::Machine machine_;
    const ChangePorts change_ports_;
    mutable control::UnusedNicWatch unused_nics_{[](const std::string& line) { spdlog::info(line); }};

    std::mutex mutex_;  ///< Held until the engine has a change, so that it gets them in our order.
    config::Config running_;
};

}  // namespace braid::runtime
