#include "daemon/engine/coflows.hpp"

#include <numeric>

#include "sched/coflows.hpp"

namespace braid::engine {
namespace {

/// Paths that no traffic has measured yet are taken to be like the others.
sched::PeerSpeed speed_towards(const Association& association) {
    sched::PeerSpeed speed{.local = association.local};
    std::size_t paths = 0;
    std::size_t measured = 0;
    for (const transport::Link* link : association.peer->chosen) {
        speed.reported += link->report.link_speed;
        speed.measured += link->report.rate_alone;
        ++paths;
        if (link->report.rate_alone > Rate{}) ++measured;
    }
    if (measured > 0)
        speed.measured = speed.measured * static_cast<double>(paths) / static_cast<double>(measured);
    return speed;
}

bool leave_coflow(StreamEntry& entry, bool incoming) {
    const CoflowPart part = std::exchange(entry.coflows.of(incoming), {});
    if (!part.coflow) return false;
    std::erase(entry.flow->tagged.of(incoming).streams, &entry);
    part.coflow->left -= part.left;
    if (--part.coflow->streams == 0) {
        entry.application->coflows.of(incoming).erase(std::uint64_t{part.coflow->id});
        ++entry.application->coflows_ended;
    }
    return true;
}

/// True if that is another coflow than before.
bool place_in_coflow(StreamEntry& entry, bool incoming, std::uint64_t id, Bytes left, Instant now) {
    if (id == 0 || left == 0) return leave_coflow(entry, incoming);
    CoflowPart& part = entry.coflows.of(incoming);
    const bool joins = !part.coflow || part.coflow->id != id;
    if (joins) {
        leave_coflow(entry, incoming);
        auto& coflows = entry.application->coflows.of(incoming);
        part.coflow = &coflows.try_emplace(id, Coflow{.id = id, .began_at = now}).first->second;
        ++part.coflow->streams;
        entry.flow->tagged.of(incoming).streams.push_back(&entry);
    }
    part.coflow->left += left - std::exchange(part.left, left);
    return joins;
}

/// Compression moves a tag's end all the time, so small moves wait until they matter.
void tell_receiver(StreamEntry& entry, std::uint64_t id, std::uint64_t end) {
    const wire::CoflowNotice told = entry.our_coflow.value_or(wire::CoflowNotice{});
    const std::uint64_t taken = entry.stream.taken();
    const Bytes error = std::max(end, told.end.value) - std::min(end, told.end.value);
    if (id == 0 ? told.end.value <= taken : id == told.id && error <= (end - taken) / 16) return;
    entry.our_coflow = {.revision = told.revision + 1,
                        .id = id == 0 ? told.id : id,
                        .end = {end},
                        .rate = speed_towards(*entry.association).measured};
    entry.stream.announce_again();
}

bool follow_outgoing(StreamEntry& entry, Instant now) {
    const transport::Stream& stream = entry.stream;
    ClientHints::Tag tag = entry.hints.tag_at(stream.taken());
    if (stream.send_ended()) tag.end = std::min(tag.end, stream.written());
    if (!stream.sending() || tag.end <= stream.taken()) tag = {.end = stream.taken()};
    if (stream.sending()) tell_receiver(entry, tag.id, tag.end);
    return place_in_coflow(entry, false, tag.id, tag.end - stream.taken(), now);
}

bool follow_incoming(StreamEntry& entry, Instant now) {
    const transport::Stream& stream = entry.stream;
    const std::uint64_t end = stream.live() && !stream.receive_ended() ? entry.their_coflow.end.value : 0;
    return place_in_coflow(entry, true, entry.their_coflow.id, end - std::min(end, stream.received()), now);
}

sched::Flow& shares_of(Flow& flow, bool incoming) {
    return incoming ? flow.receiving : flow.sending;
}

/// `flows` are one application's, and each has a tagged stream.
void apportion_among(std::span<Flow* const> flows, bool incoming, Rate host_speed, Instant now) {
    sched::CoflowProblem problem{.host_speed = host_speed};
    std::vector<Coflow*> coflows;
    std::map<const Coflow*, std::size_t> coflow_numbers;
    std::map<const Association*, std::size_t> peer_numbers;
    for (const Flow* flow : flows) {
        const auto [peer, new_peer] = peer_numbers.try_emplace(flow->association, problem.peers.size());
        if (new_peer) problem.peers.push_back(speed_towards(*flow->association));
        for (const StreamEntry* entry : flow->tagged.of(incoming).streams) {
            if (incoming) problem.peers[peer->second].measured = entry->their_coflow.rate;
            const CoflowPart& part = entry->coflows.of(incoming);
            const auto [number, is_new] = coflow_numbers.try_emplace(part.coflow, coflows.size());
            if (is_new) {
                coflows.push_back(part.coflow);
                problem.ages.push_back(now - part.coflow->began_at);
            }
            problem.transfers.push_back({number->second, peer->second, part.left});
        }
    }

    const sched::CoflowPlan plan = sched::plan_coflows(problem);
    for (std::size_t index = 0; index < coflows.size(); ++index) {
        coflows[index]->rank = plan.coflows[index].rank;
        coflows[index]->time_left = plan.coflows[index].time_left;
    }
    // The portions average 1, so tags take nothing from the application's untagged flows.
    const double mean =
        std::reduce(plan.claims.begin(), plan.claims.end()) / static_cast<double>(flows.size());
    auto claim = plan.claims.begin();
    for (Flow* flow : flows) {
        const Flow::Tagged& tagged = flow->tagged.of(incoming);
        const auto first = std::exchange(claim, claim + std::ssize(tagged.streams));
        shares_of(*flow, incoming).portion =
            std::max(std::reduce(first, claim) / mean, tagged.mixed ? 1.0 : 0.0);
    }
}

}  // namespace

bool follow_coflows(StreamEntry& entry, Instant now) {
    const bool outgoing_changed = follow_outgoing(entry, now);
    return follow_incoming(entry, now) || outgoing_changed;
}

void leave_coflows(StreamEntry& entry) {
    leave_coflow(entry, false);
    leave_coflow(entry, true);
}

void apportion(std::span<Flow* const> flows, Rate host_speed, Instant now) {
    for (const bool incoming : {false, true}) {
        std::map<std::uint32_t, std::vector<Flow*>> by_application;
        for (Flow* flow : flows) {
            Flow::Tagged& tagged = flow->tagged.of(incoming);
            sched::Flow& shares = shares_of(*flow, incoming);
            if (shares.moved > 0) tagged.mixed = std::exchange(tagged.other_bytes, 0) > shares.moved / 8;
            shares.portion = 1;
            if (!tagged.streams.empty()) by_application[flow->application->tag].push_back(flow);
        }
        for (const auto& [tag, own] : by_application) apportion_among(own, incoming, host_speed, now);
    }
}

}  // namespace braid::engine
