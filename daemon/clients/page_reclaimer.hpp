#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "daemon/streams/stream_end.hpp"

namespace braid::clients {

/// Frees the unused pages of rings on threads of its own, since one ring takes as long as thousands of
/// packets.
///
/// Freeing takes the file's inode lock, which its client can hold for as long as it likes. So each user has
/// at most one job running, and there is always a thread left for the next user.
class PageReclaimer {
public:
    /// Any thread. What is posted after the reclaimer has gone is not freed.
    class Inbox {
    public:
        /// `owner` keeps the pages mapped. Pages that name no stream are freed without a report.
        void post(std::uint32_t user, std::shared_ptr<void> owner, const engine::UnusedPages& pages);

    private:
        friend class PageReclaimer;

        struct Job {
            std::shared_ptr<void> owner;
            engine::UnusedPages pages;
        };

        std::mutex mutex_;
        std::condition_variable posted_;
        std::map<std::uint32_t, std::deque<Job>> jobs_;  ///< Of users with a job that waits or runs.
        std::deque<std::uint32_t> ready_users_;          ///< Those with none that runs.
    };

    using Report = std::function<void(const engine::UnusedPages&)>;

    explicit PageReclaimer(Report on_freed);
    PageReclaimer(const PageReclaimer&) = delete;
    PageReclaimer& operator=(const PageReclaimer&) = delete;
    ~PageReclaimer();

    [[nodiscard]] std::weak_ptr<Inbox> inbox() const { return inbox_; }

private:
    void add_thread();
    void run();
    void carry_out(Inbox::Job job) const;

    Report on_freed_;
    std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
    // Under the inbox's lock.
    std::size_t running_jobs_ = 0;
    bool stopping_ = false;
    std::vector<std::jthread> threads_;  ///< Last, so that they end before the rest is gone.
};

}  // namespace braid::clients
