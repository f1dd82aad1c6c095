#pragma once

#include <list>
#include <unordered_map>

#include "daemon/engine/fairness.hpp"
#include "daemon/engine/fan.hpp"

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

    /// Reads the watched streams, and wakes readers that have waited long enough. True if a client had moved.
    bool poll(Instant now);
    /// Has every watched client ring instead. False if one has moved meanwhile.
    bool stop_watching();
    [[nodiscard]] bool watching() const { return !watched_.empty(); }
    [[nodiscard]] Instant next_timer() const {
        return std::min(fairness_.next_timer(), late_wakes_.empty() ? never : late_wakes_[0].due_at);
    }

    [[nodiscard]] bool draining() const;

private:
    struct LateWake {
        Instant due_at{};
        StreamHandle stream{};
    };

    void bind(StreamEntry& entry, const std::shared_ptr<Association>& association, StreamId id);
    void settle_trunk(Fan& fan);
    void publish(StreamEntry& entry, bool insistent);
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
    Queue<LateWake> late_wakes_;
    Instant now_{};
};

}  // namespace braid::engine
