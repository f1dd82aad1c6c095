#pragma once

#include "daemon/manager/fairness.hpp"
#include "daemon/manager/peers/host_lookup.hpp"
#include "daemon/multicast/multicast.hpp"

namespace braid::engine {

/// By our id for each. An established peer has one, and so have the two ends of the loopback lane.
using Associations = std::map<AssociationId, std::shared_ptr<Association>>;

/// Opens this host's streams, and keeps those whose host has yet to be found. The manager's own.
class Dialler {
public:
    struct Parts {
        StreamSets& sets;
        const PeerTable& peers;
        const Associations& associations;
        Fairness& fairness;
        Multicast& multicast;
    };

    explicit Dialler(const Parts& manager) : manager_(manager) {}

    void set_loopback(std::shared_ptr<Association> association) { loopback_ = std::move(association); }
    /// From now on, every new stream fails.
    void stop() { stopped_ = true; }

    // As StreamService's.
    StreamHandle connect(std::string_view host, Service service, const ApplicationId& application,
                         std::shared_ptr<StreamEnd> end, Instant now);
    StreamHandle open_fan(const FanSetup& setup, const ApplicationId& application,
                          std::shared_ptr<StreamEnd> end, Instant now);
    StreamHandle connect_branch(StreamHandle fan, std::string_view host, Service service,
                                std::shared_ptr<StreamEnd> end, Instant now);

    /// Looks for the missing hosts again. After enough ticks their streams fail, but not while the host is a
    /// peer that is only silent: that wait is ended by the client's own time-out, or the peer's.
    void retry(bool is_tick, Instant now);

private:
    struct Pending {
        StreamHandle stream{};
        std::string host;
        int ticks_missing = 0;
    };

    /// Null unless the host was found.
    [[nodiscard]] std::shared_ptr<Association> association_of(const HostLookup& found) const;
    StreamHandle begin(StreamEntry& entry, std::string_view host,
                       const std::shared_ptr<Association>& association);

    Parts manager_;
    std::shared_ptr<Association> loopback_;
    std::vector<Pending> pending_;
    bool stopped_ = false;
};

}  // namespace braid::engine
