#include "daemon/engine/limits.hpp"

namespace braid::engine {
namespace {

using transport::Link;

constexpr Duration recent = 50ms;
constexpr double idle_load = 0.01;

struct Finding {
    Limit limit = Limit::idle;
    Rate rate;
};

bool near(Rate rate, std::optional<Rate> limit) {
    return limit && rate > *limit * 0.8;
}

/// A path that is offered more than it takes is short of either cycles or bandwidth.
Limit limit_of_link(Core& core, const Link& link) {
    if (core.now() - link.report.data_at > recent) return Limit::idle;
    if (limit_of_worker(core, core.crew().scaler().worker_of(link.lanes.local)) == Limit::cpu)
        return Limit::cpu;
    if (core.now() - link.report.backlogged_at > recent) return Limit::application;
    return link.report.held_by_grant ? Limit::receiver : Limit::network;
}

Limit limit_of_paths(Core& core, const Association& association) {
    Limit limit = Limit::idle;
    for (const Link* link : association.peer->chosen) limit = std::max(limit, limit_of_link(core, *link));
    return limit;
}

Limit limit_of_sending(Core& core, const Flow& flow) {
    if (flow.fresh_bytes == 0) {
        const auto out_of_credit = [](const StreamEntry* entry) { return entry->stream.out_of_credit(); };
        if (std::ranges::any_of(flow.streams, out_of_credit)) return Limit::receiver;
        return flow.sending.rate > Rate{} ? Limit::application : Limit::idle;
    }
    if (flow.bucket.limited_lately(core.now())) {
        return lower(flow.sending.limit, flow.their_terms.limit) == flow.sending.limit ? Limit::cap
                                                                                       : Limit::receiver;
    }
    return std::max(limit_of_paths(core, *flow.association), Limit::network);
}

Limit limit_of_receiving(Core& core, const Flow& flow) {
    const auto unread = [](const StreamEntry* entry) { return entry->stream.mostly_unread(); };
    if (std::ranges::any_of(flow.streams, unread)) return Limit::application;
    if (near(flow.receiving.rate, flow.receiving.limit)) return Limit::cap;
    if (flow.receiving.rate == Rate{}) return Limit::idle;
    return std::max(limit_of_paths(core, *flow.association), Limit::application);
}

template <class Wanted>
Limit limit_of_flows(Core& core, const Wanted& wanted) {
    Finding busiest;
    for (const Flow* flow : core.streams().fairness().flows()) {
        if (!wanted(*flow)) continue;
        for (const Finding finding : {Finding{limit_of_sending(core, *flow), flow->sending.rate},
                                      Finding{limit_of_receiving(core, *flow), flow->receiving.rate}}) {
            if (std::pair(finding.rate, finding.limit) > std::pair(busiest.rate, busiest.limit))
                busiest = finding;
        }
    }
    return busiest.limit;
}

}  // namespace

Limit limit_of_worker(Core& core, std::size_t worker) {
    const double load = core.crew().scaler().load_of(worker);
    if (load > sched::saturated_load) return Limit::cpu;
    return load > idle_load ? Limit::application : Limit::idle;
}

Limit limit_of_port(Core& core, LaneIndex lane) {
    Limit limit = Limit::idle;
    for (const auto& [daemon, entry] : core.directory().entries()) {
        if (!entry.established) continue;
        for (const auto& [lanes, link] : entry.established->links) {
            if (lanes.local != lane) continue;
            const Limit own = limit_of_link(core, link);
            if (own == Limit::idle) continue;
            // A capped stream's bursts can fill a path for a moment, but the path is not what holds it back.
            const Limit streams = limit_of_peer(core, core.association_of(*entry.established));
            limit = std::max({limit, own, streams == Limit::network ? own : streams});
        }
    }
    return limit;
}

Limit limit_of_peer(Core& core, const Association& association) {
    return limit_of_flows(core, [&](const Flow& flow) { return flow.association == &association; });
}

Limit limit_of_application(Core& core, const Application& application) {
    return limit_of_flows(core, [&](const Flow& flow) { return flow.application == &application; });
}

}  // namespace braid::engine
