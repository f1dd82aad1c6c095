#include "daemon/clients/page_reclaimer.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <system_error>

namespace braid::clients {

void PageReclaimer::Inbox::post(std::uint32_t user, std::shared_ptr<void> owner,
                                const engine::UnusedPages& pages) {
    {
        const std::lock_guard lock(mutex_);
        const auto [jobs, is_first] = jobs_.try_emplace(user);
        jobs->second.push_back({std::move(owner), pages});
        if (!is_first) return;
        ready_users_.push_back(user);
    }
    posted_.notify_one();
}

PageReclaimer::PageReclaimer(Report on_freed) : on_freed_(std::move(on_freed)) {
    const std::lock_guard lock(inbox_->mutex_);
    add_thread();
}

PageReclaimer::~PageReclaimer() {
    const std::lock_guard lock(inbox_->mutex_);
    stopping_ = true;
    inbox_->posted_.notify_all();
}

void PageReclaimer::add_thread() {
    ::pthread_setname_np(threads_.emplace_back([this] { run(); }).native_handle(), "braid-pages");
}

void PageReclaimer::run() {
    std::unique_lock lock(inbox_->mutex_);
    while (true) {
        inbox_->posted_.wait(lock, [this] { return stopping_ || !inbox_->ready_users_.empty(); });
        if (stopping_) return;
        const auto jobs = inbox_->jobs_.find(inbox_->ready_users_.front());
        inbox_->ready_users_.pop_front();
        Inbox::Job job = std::move(jobs->second.front());
        jobs->second.pop_front();
        try {
            if (++running_jobs_ == threads_.size()) add_thread();
        } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): users then take turns.
        }

        lock.unlock();
        carry_out(std::move(job));
        lock.lock();

        --running_jobs_;
        if (jobs->second.empty()) {
            inbox_->jobs_.erase(jobs);
        } else {
            inbox_->ready_users_.push_back(jobs->first);
        }
    }
}

void PageReclaimer::carry_out(Inbox::Job job) const {
    ::madvise(job.pages.memory.data(), job.pages.memory.size(), MADV_REMOVE);
    job.owner.reset();
    if (job.pages.stream != StreamHandle{}) on_freed_(job.pages);
}

}  // namespace braid::clients
