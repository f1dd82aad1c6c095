#pragma once

#include "daemon/manager/relays/link_states.hpp"
#include "lb/way_choice.hpp"

namespace braid::engine {

/// Finds the ways to the hosts that no direct path reaches, and greets them there. Each sender chooses a
/// whole way from its own view, so hosts whose views differ can lose packets, but never loop them.
class Router {
public:
    explicit Router(PeerTable& peers) : peers_(peers), states_(peers) {}

    void tick(Instant now);
    bool on_notice(const Notice& notice, Instant now) { return states_.on_notice(notice, now); }
    /// Whether ways may have changed since the last call.
    bool take_changed();

    /// After choose_links(). While no direct link answers, it chooses the shortest ways, and while none of
    /// those does, the next shortest too.
    void choose_ways(Peer& peer);

private:
    /// A way, as a link of the peer at its end.
    using Candidates = std::vector<Link>;

    std::vector<wire::AnnouncedLink> own_links();
    void build_graph();
    const Candidates& ways_to(DaemonId host);
    void greet_distant_hosts();

    PeerTable& peers_;
    LinkStates states_;
    std::uint64_t ticks_ = 0;

    // From `states_`, as take_changed() last saw them.
    std::vector<DaemonId> hosts_;
    std::vector<lb::Edge> edges_;
    std::vector<LinkNumber> edge_numbers_;
    std::map<DaemonId, Candidates> ways_;  ///< Those that have been asked for.
};

}  // namespace braid::engine
