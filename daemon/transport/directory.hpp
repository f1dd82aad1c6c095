#pragma once

#include <deque>
#include <memory>
#include <random>
#include <unordered_map>

#include "daemon/transport/gate.hpp"
#include "daemon/transport/replay_filter.hpp"
#include "ipc/stream_layout.hpp"

namespace braid::transport {

/// Discovery and handshakes: who is out there, and with whom we have an association.
///
/// A hello makes a candidate. One side sends `initiate`, the other `respond`, and the first packet of the
/// association shows the responder that its answer arrived. Only then is an older association replaced.
class Directory {
public:
    static constexpr std::size_t max_daemons = 4096;

    class Listener {
    public:
        virtual ~Listener() = default;
        virtual void send(OutgoingGreeting greeting) = 0;
        virtual void on_established(const std::shared_ptr<Peer>& peer) = 0;
        /// Its lanes or links have changed.
        virtual void on_changed(const std::shared_ptr<Peer>& peer) = 0;
        virtual void on_ended(const std::shared_ptr<Peer>& peer, ipc::StreamError why) = 0;
    };

    struct Setup {
        std::string name;
        std::uint64_t seed = 0;
        std::size_t lanes = 0;
        std::vector<Ipv4Address> listed_peers;
        Duration peer_timeout{};
        std::vector<Secret> keys;
    };

    /// What is known of one daemon. Either peer may be empty.
    struct Entry {
        std::shared_ptr<Peer> established;
        std::shared_ptr<Peer> candidate;

        // With keys only.
        wire::KeyId key{};      ///< The latest that it has shown to have.
        Instant key_held_at{};  ///< When we last had that one too.
        /// By key, so that the holder of a leaked one cannot use up the numbers of the next.
        std::map<wire::KeyId, ReplayFilter> replays;
    };

    Directory(Setup setup, Listener& listener);

    void describe_lane(LaneIndex lane, const wire::LaneDescription& description);
    void say_hello(LaneIndex lane);
    /// False if it is malformed, not genuine or replayed.
    bool on_greeting(LaneIndex lane, const Neighbour& source, const wire::Packet& packet, Instant now);

    /// Associations go on, as long as their peers show one of the new keys within the peer time-out.
    void replace_keys(const std::vector<Secret>& keys) { gate_.replace_keys(keys); }
    /// What opens the packets that carry this id, if anything does.
    [[nodiscard]] std::optional<crypto::SessionKeys> session_keys(AssociationId association) const;

    /// The peer whose packets carry this id, if any. Completes a handshake that waited for such a packet.
    std::shared_ptr<Peer> confirm(AssociationId association, Instant now);

    /// Repeats handshakes, and ends what has timed out or been replaced. About ten times a second.
    void tick(Instant now);
    void end(const std::shared_ptr<Peer>& peer, ipc::StreamError why);

    /// The two ends of an association of this daemon with itself, over one lane that is never announced.
    std::pair<std::shared_ptr<Peer>, std::shared_ptr<Peer>> associate_with_self(LaneIndex lane);

    [[nodiscard]] const Gate& gate() const { return gate_; }
    [[nodiscard]] const std::string& name() const { return self_.name; }
    [[nodiscard]] const std::vector<wire::LaneDescription>& lanes() const { return self_.lanes; }
    [[nodiscard]] const std::map<DaemonId, Entry>& entries() const { return entries_; }

    /// The names of the latest peers to have left.
    [[nodiscard]] const std::deque<std::string>& departed() const { return departed_; }

private:
    void note(const std::shared_ptr<Peer>& peer, LanePair lanes, const Neighbour& source,
              const wire::Greeting& greeting, Instant now);
    void take_in(Entry& entry, LanePair lanes, const Neighbour& source, AssociationId addressed_to,
                 const wire::Sealed& heard, Instant now);
    void on_initiate(Entry& entry, const wire::Sealed& heard, const Link& link, Instant now);
    void begin_handshake(Entry& entry, Instant now);
    void greet_on_next_link(Peer& peer, wire::PacketKind kind);
    void enter(const std::shared_ptr<Peer>& peer, Peer::Phase phase, Instant now);
    void establish(Entry& entry, Instant now);
    void greet(const Peer& peer, const Link& link, wire::PacketKind kind, bool answer_wanted = false);
    void send_hello(const Neighbour& to, LanePair lanes, bool answer_wanted);
    void send(const Neighbour& to, const wire::Header& header, const wire::Sealed& contents, wire::KeyId key);
    void tick_candidate(Entry& entry, Instant now);
    void check_key(Entry& entry, Instant now);
    [[nodiscard]] bool restarted(const Peer& peer) const;
    AssociationId enrol(const std::shared_ptr<Peer>& peer);

    Listener& listener_;
    Gate gate_;
    std::vector<Ipv4Address> listed_peers_;
    Duration peer_timeout_;
    std::mt19937_64 random_;
    wire::Greeting self_;
    std::deque<std::string> departed_;
    std::map<DaemonId, Entry> entries_;
    std::unordered_map<AssociationId, std::shared_ptr<Peer>> associations_;
};

}  // namespace braid::transport
