#pragma once

#include <mutex>
#include <random>
#include <set>

#include "daemon/engine/log_budget.hpp"
#include "daemon/engine/settings.hpp"
#include "daemon/engine/stream_table.hpp"
#include "daemon/membership/membership.hpp"

namespace braid::engine {

/// All that the workers share, behind one lock that each takes a few times per burst.
class Core final : private transport::Directory::Listener, private membership::Membership::Listener {
public:
    /// Holds the lock. On leaving, it settles the streams, unlocks, and carries out the effects.
    class Access {
    public:
        /// A worker lends `scratch`, so that nothing is allocated once its vectors have grown.
        Access(Core& core, Effects& scratch);
        Access(const Access&) = delete;
        Access& operator=(const Access&) = delete;
        ~Access();

        Core* operator->() const { return &core_; }
        Core& operator*() const { return core_; }

    private:
        Core& core_;
        Effects& scratch_;
    };

    /// Housekeeping of the core and of all lanes falls on one grid, so an idle worker wakes once for all.
    static constexpr Duration tick_interval = 100ms;
    static constexpr Instant next_tick_after(Instant now) {
        return now + tick_interval - now.time_since_epoch() % tick_interval;
    }

    /// The loopback lane comes after the `ports` others.
    Core(Settings settings, std::size_t ports, Surroundings& surroundings);

    /// Usable without the lock.
    [[nodiscard]] bool has_mail(LaneIndex lane) {
        return mailboxes_.of(lane).full.load(std::memory_order_relaxed);
    }

    StreamTable& streams() { return streams_; }
    Crew& crew() { return crew_; }
    Mailboxes& mailboxes() { return mailboxes_; }
    transport::Directory& directory() { return directory_; }
    membership::Membership& membership() { return membership_; }
    [[nodiscard]] const std::vector<PortStatus>& ports() const { return ports_; }
    [[nodiscard]] bool keyed() const { return directory_.gate().keyed(); }
    [[nodiscard]] bool stopped() const { return stopped_; }
    [[nodiscard]] bool is_loopback(LaneIndex lane) const { return lane + 1U == ports_.size(); }
    [[nodiscard]] Instant now() const { return now_; }

    /// Reads the clients and fires the shared timers. True if a client had moved.
    bool advance(Instant now);
    [[nodiscard]] Instant next_timer() const { return std::min(next_tick_, streams_.next_timer()); }

    StreamHandle connect(std::string_view host, Service service, const ApplicationId& application,
                         std::shared_ptr<transport::StreamEnd> end);
    StreamHandle open_fan(const FanSetup& setup, const ApplicationId& application,
                          std::shared_ptr<transport::StreamEnd> end);
    StreamHandle connect_branch(StreamHandle fan, std::string_view host, Service service,
                                std::shared_ptr<transport::StreamEnd> end);
    bool set_drained(std::string_view device, bool drained);
    void stop();

    void on_port_state(LaneIndex lane, const PortState& state);
    void on_port_counters(LaneIndex lane, const PortCounters& counters) { ports_[lane].counters = counters; }
    /// The association of a packet that came by a pair of lanes with no path yet. Empty if there is none.
    std::shared_ptr<Association> admit_path(AssociationId id, transport::LanePair lanes,
                                            const Neighbour& source);
    void on_path_report(const std::shared_ptr<Association>& association, transport::Link& link,
                        const transport::PathReport& report);

    [[nodiscard]] const Association& association_of(const transport::Peer& peer) const {
        return *associations_.at(peer.our_association);
    }

private:
    struct PendingConnect {
        StreamHandle stream{};
        std::string host;
        int ticks_left = 0;
    };

    void send(transport::OutgoingGreeting greeting) override;
    void on_established(const std::shared_ptr<transport::Peer>& peer) override;
    void on_changed(const std::shared_ptr<transport::Peer>& peer) override;
    void on_ended(const std::shared_ptr<transport::Peer>& peer, ipc::StreamError why) override;
    void on_key_dropped() override;
    void on_unsaved() override { effects_.unsaved_membership = true; }
    void on_membership_event(bool warning, std::string text) override {
        log(warning ? Severity::warning : Severity::info, std::move(text));
    }

    StreamHandle begin_connect(StreamEntry& entry, std::string_view host);
    void choose_paths(const std::shared_ptr<Association>& association);
    void choose_all_paths();
    /// True once the connect has been dealt with.
    bool try_connect(const PendingConnect& pending);
    void try_pending_connects();
    void log_new_warnings();
    void log(Severity severity, std::string text) { log(severity, std::move(text), event_lines_); }
    void log(Severity severity, std::string text, LogBudget& budget);

    std::mutex mutex_;
    Surroundings& surroundings_;
    Effects effects_;
    Crew crew_;
    Mailboxes mailboxes_;
    std::vector<PortStatus> ports_;
    StreamTable streams_;
    std::mt19937_64 fan_ids_;
    transport::Directory directory_;
    membership::Membership membership_;
    std::map<AssociationId, std::shared_ptr<Association>> associations_;
    std::shared_ptr<Association> loopback_;
    std::vector<PendingConnect> pending_connects_;
    std::set<std::string> logged_warnings_;
    LogBudget event_lines_;
    LogBudget warning_lines_;  ///< Strangers can cause these, and must not crowd out the events.
    Instant now_{};
    Instant next_tick_{};
    bool stopped_ = false;
};

}  // namespace braid::engine
