#pragma once

#include <atomic>
#include <optional>

#include "ipc/descriptor.hpp"
#include "sched/priority_policy.hpp"

namespace braid::runtime {

/// Sees that the worker thread that makes it is served promptly beside busy processes. It takes what the
/// daemon's privileges allow: real time while the policy asks for it, a greater weight, or only short turns.
class ThreadPriority {
public:
    /// A thread that `never_sleeps`, or that its user has given a class or a lower weight, is left as it is.
    ThreadPriority(bool never_sleeps, Instant now);
    ThreadPriority(const ThreadPriority&) = delete;
    ThreadPriority& operator=(const ThreadPriority&) = delete;
    ~ThreadPriority() { leave_real_time(); }

    void review(Instant now) {
        if (now - reviewed_at_ >= sched::PriorityPolicy::interval && statistics_) apply_policy(now);
    }

    /// Others wait for the core, and would not get it from a real-time thread that spins.
    [[nodiscard]] bool core_is_wanted() const { return ahead_; }

private:
    void apply_policy(Instant now);
    bool enter_real_time();
    void leave_real_time();
    /// Since the thread began.
    [[nodiscard]] std::optional<sched::PriorityPolicy::Usage> read_usage() const;

    ipc::Descriptor statistics_;
    sched::PriorityPolicy policy_;
    sched::PriorityPolicy::Usage total_;
    Instant reviewed_at_;
    bool ahead_ = false;
    std::atomic<int>* counted_in_ = nullptr;  ///< While it is in real time.
};

}  // namespace braid::runtime
