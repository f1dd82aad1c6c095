#pragma once

#include <functional>
#include <map>

#include "daemon/engine/mailboxes.hpp"

namespace braid::engine {

/// This host's applications and their flows, under the operator's rules. Under the engine's lock.
///
/// Packets only count bytes and obey weights and limits. Those are decided here, a hundred times a second
/// while there is traffic.
class Fairness {
public:
    /// `on_news` is called for a stream that has been given something to announce.
    Fairness(Mailboxes& mailboxes, std::span<const PortStatus> ports,
             std::function<void(StreamEntry&)> on_news)
        : mailboxes_(mailboxes), ports_(ports), on_news_(std::move(on_news)) {}

    void set_rules(sched::Rules rules, Instant now);

    void attach(StreamEntry& entry, const ApplicationId& application, Instant now);
    void on_terms(StreamEntry& entry, const wire::Terms& terms, Instant now);
    /// After any change to a stream.
    void follow(StreamEntry& entry, Instant now);
    /// The stream has nothing left to send.
    void detach(StreamEntry& entry);
    [[nodiscard]] static wire::Terms terms_for(const StreamEntry& entry);

    void count_sent(StreamEntry& entry, Bytes size, Instant now);
    void count_received(StreamEntry& entry, Bytes size, Instant now);

    void advance(Instant now);
    [[nodiscard]] Instant next_timer() const;

    [[nodiscard]] const sched::Rules& rules() const { return rules_; }
    [[nodiscard]] const std::map<ApplicationId, Application>& applications() const { return applications_; }
    [[nodiscard]] const IdleApplications& idle_applications() const { return idle_; }
    [[nodiscard]] const std::vector<Flow*>& flows() const { return flows_; }

private:
    void apply_rule(Application& application) const;
    void join_flow(StreamEntry& entry, Instant now);
    void activate(Flow& flow, Instant now);
    void divide(Duration elapsed, Instant now);
    void weigh_peers() const;
    void enforce(Flow& flow, Instant now);
    void revise_terms(Flow& flow);
    void announce_terms(const Flow& flow);

    Mailboxes& mailboxes_;
    std::span<const PortStatus> ports_;
    std::function<void(StreamEntry&)> on_news_;
    sched::Rules rules_;
    bool has_weights_ = false;
    std::map<ApplicationId, Application> applications_;
    IdleApplications idle_;
    std::uint32_t last_tag_ = 0;
    std::vector<Flow*> flows_;
    std::vector<Flow*> active_;
    sched::Shares sending_;
    sched::Shares receiving_;
    Instant divided_at_{};
    bool coflows_changed_ = false;
};

}  // namespace braid::engine
