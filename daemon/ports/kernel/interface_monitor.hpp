#pragma once

#include <deque>
#include <future>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "base/time.hpp"
#include "daemon/ports/kernel/interface.hpp"

namespace braid::ports {

/// Follows an interface on a thread of its own, so that a worker never asks the kernel about it. An answer
/// waits for the lock on all network configuration, which a NIC's reset holds for seconds, and for the NIC.
class InterfaceMonitor {
public:
    /// With an `interval`, it also asks that often, for what the kernel does not announce.
    /// Throws std::runtime_error.
    explicit InterfaceMonitor(std::string name, std::optional<Duration> interval = std::nullopt);

    /// The latest answer. Empty while there is no such interface. Any thread may call it.
    [[nodiscard]] std::optional<Interface> current() const;

    /// Has the thread do other work that waits for the kernel, in the order given. What has not begun when
    /// the monitor ends is dropped.
    template <class Job>
    auto post(Job job) {
        std::packaged_task<decltype(job())()> task{std::move(job)};
        auto result = task.get_future();
        enqueue(std::packaged_task<void()>{std::move(task)});
        return result;
    }

private:
    void enqueue(std::packaged_task<void()> job);
    void do_jobs(const std::stop_token& stop);
    void run(const std::stop_token& stop, std::optional<Duration> interval);

    InterfaceWatch watch_;  ///< The thread's.
    ipc::Descriptor wake_event_;
    mutable std::mutex mutex_;  ///< For the next two. Never held while waiting.
    std::optional<Interface> interface_;
    std::deque<std::packaged_task<void()>> jobs_;
    std::jthread thread_;
};

}  // namespace braid::ports
