#pragma once

#include <list>
#include <unordered_map>

#include "daemon/engine/fairness.hpp"
#include "daemon/engine/fan.hpp"
#include "daemon/engine/log_budget.hpp"

namespace braid::engine {

/// Every stream of this host. Under the engine's lock.
///
/// Whoever changes a stream calls touch(). settle() then draws the consequences once: it shows the client,
/// queues what can be sent, and drops the stream if it has finished. Pointers to entries last until then.
class StreamTable {
public:
    /// `ports`: the state of each lane but the loopback one, kept current by the caller.
    StreamTable(Mailboxes& mailboxes, std::span<const PortStatus> ports, Effects& effects)
        : mailboxes_(mailboxes),
          ports_(ports),
          effects_(effects),
          fairness_(mailboxes, ports, [this](StreamEntry& entry) { touch(entry); }) {}

    Fairness& fairness() { return fairness_; }
    std::list<Fan>& fans() { return fans_; }

    [[nodiscard]] StreamEntry* find(StreamHandle handle) const;

    StreamEntry& add(transport::Stream::Role role, Service service);
    void attach(StreamEntry& entry, const ApplicationId& application,
                std::shared_ptr<transport::StreamEnd> end);
    void add_fan(StreamEntry& trunk, const FanSetup& setup, Fan::Identity identity);
    void release(StreamEntry& entry);
    void open_towards(StreamEntry& entry, const std::shared_ptr<Association>& association);
    void on_frame(const std::shared_ptr<Association>& association, const wire::StreamFrame& frame);
    void on_outcome(Association& association, transport::LanePair lanes, const transport::Outcome& outcome);
    void fail_all(ipc::StreamError error);

    void count_sent(StreamEntry& entry, Bytes size);
    /// For each branch that the bytes are for. One of them is `first`.
    void count_multicast(StreamEntry& entry, Bytes size, bool first);
    void count_received(StreamEntry& entry, Bytes size, bool by_multicast);

    void touch(StreamEntry& entry);
    void settle(Instant now);

    /// The client rang.
    void notice(StreamEntry& entry);

    /// Reads the watched streams, wakes readers that have waited long enough, and reviews the memory of
    /// streams that are due. True if a client had moved.
    bool poll(Instant now);
    /// Has every watched client ring instead. False if one has moved meanwhile.
    bool stop_watching();
    [[nodiscard]] bool watching() const { return !watched_.empty(); }
    [[nodiscard]] Instant next_timer() const;

    /// Reads every client first.
    std::vector<Undelivered> find_undelivered();
    void log_refusal(std::string text) { warn(std::move(text), refusal_lines_); }
    void log_loss(std::string text) { warn(std::move(text), loss_lines_); }

private:
    struct Timer {
        Instant due_at{};
        StreamHandle stream{};
    };

    void bind(StreamEntry& entry, const std::shared_ptr<Association>& association, StreamId id);
    void settle_trunk(Fan& fan);
    void publish(StreamEntry& entry, bool insistent);
    void plan_reviews(StreamEntry& entry);
    void review_due_streams();
    void log_loss(const StreamEntry& entry, std::string_view cause);
    void warn(std::string text, LogBudget& budget);
    void enqueue(StreamEntry& entry);
    void drop(StreamEntry& entry);
    /// Keeps reading the client's positions for a while, so that a busy client need not ring.
    void watch(StreamEntry& entry);
    bool read_client(StreamEntry& entry);
    bool unwatch(StreamEntry& entry);

    Mailboxes& mailboxes_;
    std::span<const PortStatus> ports_;
    Effects& effects_;
    std::unordered_map<StreamHandle, std::unique_ptr<StreamEntry>> entries_;
    std::uint64_t handles_given_ = 0;
    Fairness fairness_;
    std::list<Fan> fans_;
    Queue<StreamEntry*> unsettled_;
    std::vector<StreamEntry*> watched_;
    // Each has one delay, so it is in the order of time.
    Queue<Timer> late_wakes_;
    Queue<Timer> reviews_;
    Queue<Timer> loan_retries_;
    LogBudget refusal_lines_;  ///< Any user can cause these, and must not crowd out the losses.
    LogBudget loss_lines_;
    Instant now_{};
};

}  // namespace braid::engine
