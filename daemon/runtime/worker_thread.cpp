#include "daemon/runtime/worker_thread.hpp"

#include <spdlog/spdlog.h>
#include <sys/prctl.h>

#include <algorithm>
#include <utility>

#include "daemon/ports/dpdk.hpp"
#include "daemon/runtime/affinity.hpp"
#include "daemon/runtime/clock.hpp"

namespace braid::runtime {
namespace {

/// About what a sleep and a wake cost. Any longer takes the core from the application that we wait for.
constexpr Duration spin_before_sleep = 20us;

/// Doorbells cost a system call to check, so a busy worker does not check at each step.
constexpr Duration doorbell_interval = 50us;

/// A port that cannot wake us is polled after a share of the time for which we have been idle.
constexpr int idle_time_per_nap = 8;
constexpr Duration shortest_nap = 20us;
constexpr Duration longest_nap = 1ms;

constexpr Duration longest_sleep_of_all = 1s;

/// The default of 50 us is several packets' time, and would make pacing bursty.
constexpr Duration timer_slack = 1us;

// Places in the poll set. The ports follow in their order.
constexpr std::size_t wake_entry = 0;
constexpr std::size_t doorbell_entry = 1;
constexpr std::size_t first_port_entry = 2;

void set_up_this_thread(std::optional<unsigned> cpu) {
    ::prctl(PR_SET_NAME, "braid-worker");
    ::prctl(PR_SET_TIMERSLACK, timer_slack.count());
    if (cpu && !pin_this_thread(*cpu)) spdlog::warn("cannot pin the worker to CPU {}", *cpu);
    ports::Dpdk::adopt_this_thread();
}

}  // namespace

WorkerThread::WorkerThread(engine::Worker& worker, std::vector<ports::DevicePort*> ports,
                           clients::ClientServer& clients, WakeSignal& wake_signal, config::Idle idle,
                           std::optional<unsigned> cpu)
    : worker_(worker),
      ports_(std::move(ports)),
      clients_(clients),
      wake_signal_(wake_signal),
      idle_(idle),
      watched_(first_port_entry + ports_.size(), pollfd{.events = POLLIN}),
      thread_([this, cpu](const std::stop_token& stop) { run(stop, cpu); }) {}

void WorkerThread::run(const std::stop_token& stop, std::optional<unsigned> cpu) {
    set_up_this_thread(cpu);
    const std::stop_callback wake_to_stop{stop, [this] { wake_signal_.raise(); }};

    Instant last_work = read_clock();
    Instant doorbells_due = last_work;
    while (!stop.stop_requested()) {
        const Instant now = read_clock();
        bool rang = false;
        if (now >= doorbells_due) {
            rang = clients_.poll_doorbells();
            doorbells_due = now + doorbell_interval;
        }
        if (worker_.step(now) || rang) {
            last_work = read_clock();
        } else if (idle_ == config::Idle::sleep && now - last_work >= spin_before_sleep) {
            const std::optional<Instant> timer = worker_.prepare_to_sleep(now);
            if (!timer) continue;
            const Duration timeout = std::min(*timer - read_clock(), longest_sleep(now - last_work));
            if (timeout > 0ns) doorbells_due = sleep(timeout) ? now : read_clock() + doorbell_interval;
        }
    }
}

Duration WorkerThread::longest_sleep(Duration idle_for) const {
    const auto cannot_wake_us = [](const ports::DevicePort* port) {
        return port->needs_polling() || port->backlogged();
    };
    if (std::ranges::none_of(ports_, cannot_wake_us)) return longest_sleep_of_all;
    return std::clamp(idle_for / idle_time_per_nap, shortest_nap, longest_nap);
}

bool WorkerThread::sleep(Duration timeout) {
    watched_[wake_entry].fd = wake_signal_.descriptor();
    watched_[doorbell_entry].fd = clients_.doorbell_descriptor();
    for (std::size_t index = 0; index < ports_.size(); ++index) {
        watched_[first_port_entry + index].fd = ports_[index]->descriptor().value_or(-1);
    }

    const timespec limit = to_timespec(timeout);
    const bool polled =
        wake_signal_.begin_sleep() && ::ppoll(watched_.data(), watched_.size(), &limit, nullptr) >= 0;
    wake_signal_.end_sleep();
    if (!polled) return true;

    if (watched_[wake_entry].revents != 0) wake_signal_.acknowledge();
    for (std::size_t index = 0; index < ports_.size(); ++index) {
        if ((watched_[first_port_entry + index].revents & POLLERR) != 0) ports_[index]->clear_error();
    }
    return watched_[doorbell_entry].revents != 0;
}

}  // namespace braid::runtime
