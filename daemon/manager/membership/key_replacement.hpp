#pragma once

#include <set>

#include "daemon/manager/peers/peer_table.hpp"
#include "daemon/wire/membership.hpp"

namespace braid::membership {

/// One host's part in replacing the cluster's key, from when it has stored the new one.
///
/// The key floods through the associations that exist, sealed with their own secrets: each host offers it to
/// all its peers but the evicted, until they acknowledge. Meanwhile the old key makes no new association, and
/// only carries the traffic of peers that have yet to switch. In the end, those that never did are dropped.
///
/// The outcome flows back as in Chang's echo algorithm: to the peer that it had the key from, a host answers
/// "pending" until all its other peers have given their final answers.
class KeyReplacement {
public:
    /// Long enough for a busy disk to store a key.
    static constexpr Duration longest_wait = 30s;

    struct Origin {
        wire::KeyNotice offer;
        DaemonId parent{};         ///< Zero if the operator's command was given here.
        Instant heard_at = never;  ///< An association that is younger may be an evicted host's, in disguise.
    };

    /// Switches `peers` to the offer's key, and ends the associations with evicted hosts. `members` are
    /// those that should get the key.
    KeyReplacement(engine::PeerTable& peers, Origin origin, std::set<std::string> members, Instant now);

    /// Takes a notice with this replacement's key. Returns the acknowledgement, if it is an offer.
    std::optional<wire::KeyNotice> on_notice(const engine::Peer& peer, const wire::KeyNotice& notice,
                                             Instant now);
    /// Repeats the offers, and in the end gives up the old key. True if it has just ended.
    bool tick(Instant now);

    [[nodiscard]] bool ended() const { return ended_; }
    [[nodiscard]] wire::KeyId replaced_key() const { return origin_.offer.replaces; }
    /// The peers that have the new key.
    [[nodiscard]] std::set<std::string> holders() const;
    /// The members that are not known to have it, and one for each peer that says so of others.
    [[nodiscard]] std::set<std::string> lacking() const;

private:
    struct Answer {
        std::string name;
        bool pending = false;
        std::string lacking;
    };

    [[nodiscard]] bool awaits(const engine::Peer& peer) const;

    engine::PeerTable& peers_;
    Origin origin_;
    std::set<std::string> members_;
    Instant give_up_at_;
    Instant answered_at_{};
    std::map<DaemonId, Answer> answers_;
    bool ended_ = false;
};

inline bool evicts(const wire::KeyNotice& offer, std::string_view name) {
    return std::ranges::count(offer.evicted, wire::hash_of_name(name)) > 0;
}

/// Over every path in use.
void send_notice(engine::PeerTable& peers, const engine::Peer& peer, const wire::KeyNotice& notice);

/// A name that two live daemons have, of which one may be posing as the other.
std::set<std::string> ambiguous_names(const engine::PeerTable& peers);

}  // namespace braid::membership
