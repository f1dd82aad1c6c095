#include "daemon/runtime/data_plane.hpp"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>

#include <cassert>

#include "daemon/runtime/affinity.hpp"
#include "daemon/runtime/clock.hpp"

namespace braid::runtime {
namespace {

void become_worker(std::size_t index, const DataPlane::Threads& threads) {
    ::prctl(PR_SET_NAME, fmt::format("braid-worker-{}", index).c_str());
    const WorkerPlace place = index < threads.places.size() ? threads.places[index] : WorkerPlace{};
    if (!place.cpus.empty() && !keep_this_thread_on(place.cpus)) {
        spdlog::warn("cannot keep worker {} on CPU {}", index, fmt::join(place.cpus, ","));
    }
    if (threads.on_start) threads.on_start();
}

}  // namespace

DataPlane::DataPlane(const engine::Settings& settings, std::vector<ports::DevicePort*> ports,
                     const std::filesystem::path& run_dir, const Threads& threads)
    : ports_(std::move(ports)),
      wake_signals_(workers_for(ports_.size())),
      engine_(settings, std::vector<engine::Port*>(ports_.begin(), ports_.end()), *this, read_clock()),
      clients_(run_dir, engine_, engine_, {}, settings.port_nodes),
      manager_(engine_, manager_signal_) {
    assert(engine_.worker_count() == wake_signals_.size());
    for (std::size_t index = 0; index < engine_.worker_count(); ++index) {
        // The first worker is the one that is always active.
        const WorkerThread::Duties duties{.worker = engine_.worker(index),
                                          .wake_signal = wake_signals_[index],
                                          .ports = ports_,
                                          .doorbells = index == 0 ? &clients_ : nullptr,
                                          .idle = threads.idle};
        workers_.emplace_back(duties, [index, threads] { become_worker(index, threads); });
    }
}

std::vector<std::string> DataPlane::call_roll() {
    std::vector<std::string> silent;
    for (std::size_t index = 0; index < workers_.size(); ++index) {
        if (!workers_[index].call_roll()) silent.push_back(fmt::format("worker {}", index));
    }
    if (!manager_.call_roll()) silent.emplace_back("the manager");
    if (!clients_.call_roll()) silent.emplace_back("the clients' thread");
    return silent;
}

void DataPlane::stop_engine() {
    engine_.stop();
    for (WakeSignal& signal : wake_signals_) signal.raise();
}

void DataPlane::on_incoming(engine::IncomingStream incoming) {
    clients_.on_incoming(std::move(incoming));
}

void DataPlane::wake_worker(std::size_t worker) {
    wake_signals_[worker].raise();
}

void DataPlane::log(engine::Severity severity, std::string_view message) {
    spdlog::log(severity == engine::Severity::warning ? spdlog::level::warn : spdlog::level::info, message);
}

}  // namespace braid::runtime
