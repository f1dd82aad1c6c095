#pragma once

#include "daemon/streams/stream_sets.hpp"
#include "daemon/worker/lane_channel.hpp"
#include "daemon/worker/routes.hpp"
#include "daemon/worker/tempo.hpp"
#include "daemon/worker/transit_shares.hpp"

namespace braid::engine {

/// A lane's part in relayed paths. It puts the relay header on this host's own packets, and passes others'
/// on: unopened, unacknowledged, and lost if they cannot leave. It needs no stream set.
class LaneRelay {
public:
    struct Parts {
        LaneIndex index;
        const PortState& port;
        Routes& routes;
        sched::PortGrants& inward_grants;
        sched::PortGrants& outward_shares;
        PortCounters& counters;
        Tempo& tempo;
        std::span<LaneChannel> channels;  ///< Of all lanes. The loopback lane has the last.
        WorkerWaker& workers;
    };

    explicit LaneRelay(const Parts& lane)
        : lane_(lane), inward_(lane.inward_grants), outward_(lane.outward_shares) {}

    /// For a genuine packet that has not arrived yet. Its bytes must last until hand_over(). False if it
    /// leads nowhere.
    bool pass_on(wire::RelayHeader header, LinkNumber came_by, const Datagram& datagram, Duration lateness,
                 Instant now);
    /// After each burst: gives those to the lanes that will send them.
    void hand_over();

    /// Packets wait for this lane's next step.
    [[nodiscard]] bool has_mail() const { return leaving_.packets() == 0 && queue().any(); }
    /// How many wait for room in its port.
    [[nodiscard]] std::size_t backlog() const { return leaving_.packets(); }
    void read_mail();
    /// The next send() takes up to `room` of the backlog.
    void plan(std::size_t room, Instant now);
    [[nodiscard]] bool has_planned() const { return planned_ > 0; }
    /// Appends those to the port. With none, they are lost.
    void send(Port* port);

    /// As Port::append(), for a packet of our own that takes `way`.
    std::span<std::byte> append(Port& port, const Way& way, std::size_t size, std::uint8_t flags);

    void forget_idle_paths(Instant now);

private:
    [[nodiscard]] TransitQueue& queue() const { return lane_.channels[lane_.index].transit; }
    std::span<std::byte> append(Port& port, Route& carrier, wire::RelayHeader header, std::size_t size);

    Parts lane_;
    TransitShares inward_;
    TransitShares outward_;
    std::vector<TransitQueue::Packet> passing_;  ///< Of one burst.
    TransitQueue::Buffer leaving_;
    std::size_t planned_ = 0;
    Instant planned_at_{};
    std::vector<std::byte> nowhere_;  ///< For a packet whose first link has gone.
};

}  // namespace braid::engine
