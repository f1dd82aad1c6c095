#include "daemon/engine/fairness.hpp"

#include <cmath>

#include "daemon/engine/coflows.hpp"

namespace braid::engine {
namespace {

constexpr Duration division_interval = 10ms;
constexpr Duration division_interval_for_news = 1ms;
constexpr Duration activity_memory = 200ms;
/// Terms that differ by less are not worth a packet.
constexpr double smallest_change = 0.02;

bool differs(double a, double b) {
    return std::abs(a - b) > smallest_change * std::max(a, b);
}

/// True if the weight has leapt.
bool reweigh(double& weight, double new_weight) {
    return std::exchange(weight, new_weight) * leap_factor < new_weight;
}

bool binding(const wire::Terms& terms) {
    return terms.weight > 0 || terms.limit;
}

/// Then the peer must split our grant as we have added it up.
bool has_unequal_portions(const Association& association) {
    std::size_t active = 0;
    bool unequal = false;
    for (const auto& [key, flow] : association.flows) {
        active += flow.active ? 1 : 0;
        unequal |= flow.active && flow.receiving.portion != 1;
    }
    return unequal && active > 1;
}

}  // namespace

void Fairness::set_rules(sched::Rules rules, Instant now) {
    // What has moved so far is charged to the old caps.
    divide(now - std::exchange(divided_at_, now), now);
    rules_ = std::move(rules);
    has_weights_ =
        std::ranges::any_of(rules_.applications, [](const auto& rule) { return rule.weight != 1; });
    sending_.set_user_limits(rules_.users);
    receiving_.set_user_limits(rules_.users);
    for (auto& [id, application] : applications_) apply_rule(application);
    for (Flow* flow : flows_) activate(*flow, now);
    divide(0ms, now);
}

void Fairness::apply_rule(Application& application) const {
    const sched::ApplicationRule* rule = rules_.find(application.id.name, application.id.user);
    for (sched::Account* account : {&application.sending, &application.receiving}) {
        account->user = application.id.user;
        account->has_rule = rule != nullptr;
        account->weight = rule ? rule->weight : 1;
        account->cap.set(rule ? rule->limit : std::nullopt);
    }
}

void Fairness::attach(StreamEntry& entry, const ApplicationId& application, Instant now) {
    const auto [place, is_new] = applications_.try_emplace(application);
    entry.application = &place->second;
    if (is_new) {
        last_tag_ = std::max(last_tag_ + 1, 1U);
        *entry.application = {idle_.take(application), application, last_tag_};
        apply_rule(*entry.application);
    }
    ++entry.application->streams;
    on_terms(entry, entry.their_terms, now);
}

void Fairness::on_terms(StreamEntry& entry, const wire::Terms& terms, Instant now) {
    if (!entry.flow && terms.application != 0) entry.their_terms = terms;
    if (!entry.flow && entry.application && entry.their_terms.application != 0) join_flow(entry, now);
    if (!entry.flow || terms.revision <= entry.flow->their_terms.revision) return;
    entry.flow->their_terms = terms;
    enforce(*entry.flow, now);
}

void Fairness::join_flow(StreamEntry& entry, Instant now) {
    Association& association = *entry.association;
    const auto [place, is_new] =
        association.flows.try_emplace({entry.application->tag, entry.their_terms.application,
                                       entry.fan_notice ? std::optional(entry.id) : std::nullopt});
    Flow& flow = place->second;
    entry.flow = &flow;
    flow.streams.push_back(&entry);
    if (is_new) {
        flow.key = place->first;
        flow.application = entry.application;
        flow.association = &association;
        flow.sending = {.account = &entry.application->sending, .local = association.local};
        flow.receiving = {.account = &entry.application->receiving, .local = association.local};
        flow.our_terms = {.application = entry.application->tag, .revision = ++association.terms_revision};
        flows_.push_back(&flow);
        activate(flow, now);
        // Without rules its first weight can wait for the next division. A cap cannot.
        if (has_weights_ || flow.sending.account->cap.limit() || rules_.limit_of(entry.application->id.user))
            divide(0ms, now);
    }
    // The frame that opened the stream could not know its flow.
    if (!binding(flow.our_terms)) return;
    entry.stream.announce_again();
    on_news_(entry);
}

void Fairness::follow(StreamEntry& entry, Instant now) {
    if (!entry.flow || !follow_coflows(entry, now)) return;
    activate(*entry.flow, now);
    // With one flow and one stream in a coflow, there is no order to change.
    coflows_changed_ |= active_.size() > 1 || entry.flow->tagged.outgoing.streams.size() > 1;
}

void Fairness::detach(StreamEntry& entry) {
    if (Flow* flow = entry.flow) {
        leave_coflows(entry);
        flow->fresh.remove(entry);
        flow->brief.remove(entry);
        std::erase(flow->streams, &entry);
        if (flow->streams.empty()) {
            std::erase(flows_, flow);
            std::erase(active_, flow);
            entry.association->flows.erase(Flow::Key(flow->key));
        } else if (entry.stream.has_unconfirmed_news()) {
            announce_terms(*flow);
        }
    }
    if (entry.application && --entry.application->streams == 0) {
        idle_.keep(entry.application->id, *entry.application, rules_);
        applications_.erase(ApplicationId(entry.application->id));
    }
}

wire::Terms Fairness::terms_for(const StreamEntry& entry) {
    if (entry.flow) return entry.flow->our_terms;
    return {.application = entry.application ? entry.application->tag : 0};
}

void Fairness::count_sent(StreamEntry& entry, Bytes size, Instant now) {
    entry.flow->sending.moved += size;
    if (!entry.coflows.outgoing.coflow) entry.flow->tagged.outgoing.other_bytes += size;
    activate(*entry.flow, now);
}

void Fairness::count_received(StreamEntry& entry, Bytes size, Instant now) {
    if (!entry.flow) return;
    entry.flow->receiving.moved += size;
    if (!entry.coflows.incoming.coflow) entry.flow->tagged.incoming.other_bytes += size;
    activate(*entry.flow, now);
}

void Fairness::activate(Flow& flow, Instant now) {
    flow.active_at = now;
    if (std::exchange(flow.active, true)) return;
    if (active_.empty()) divided_at_ = now;
    active_.push_back(&flow);
}

Instant Fairness::next_timer() const {
    if (active_.empty()) return never;
    return divided_at_ + (coflows_changed_ ? division_interval_for_news : division_interval);
}

void Fairness::advance(Instant now) {
    if (now < next_timer()) return;
    divide(now - std::exchange(divided_at_, now), now);
    std::erase_if(active_, [&](Flow* flow) {
        flow->active = flow->fresh_bytes > 0 || now - flow->active_at < activity_memory;
        if (!flow->active) flow->sending.rate = flow->receiving.rate = {};
        return !flow->active;
    });
}

void Fairness::divide(Duration elapsed, Instant now) {
    Rate host_speed;
    for (const PortStatus& lane : ports_) host_speed += lane.state.up ? lane.state.link_speed : Rate{};
    apportion(active_, host_speed, now);
    coflows_changed_ = false;

    std::vector<sched::Flow*> sending;
    std::vector<sched::Flow*> receiving;
    for (Flow* flow : active_) {
        // A fan may be waiting for another receiver.
        flow->sending.waiting =
            flow->fresh_bytes > 0 && !flow->by_multicast && !flow->bucket.limited_lately(now);
        flow->receiving.waiting = !flow->tagged.incoming.streams.empty() && !flow->receiving.limit;
        sending.push_back(&flow->sending);
        receiving.push_back(&flow->receiving);
    }
    sending_.divide(sending, elapsed);
    receiving_.divide(receiving, elapsed);
    for (Flow* flow : active_) {
        enforce(*flow, now);
        revise_terms(*flow);
    }
    weigh_peers();
}

void Fairness::weigh_peers() const {
    std::map<Association*, std::array<std::vector<const sched::Flow*>, 2>> peers;
    for (const Flow* flow : active_) {
        auto& [sending, receiving] = peers[flow->association];
        sending.push_back(&flow->sending);
        receiving.push_back(&flow->receiving);
    }
    std::map<AssociationId, const Association*> leaping;  // In an order that does not depend on addresses.
    for (const auto& [association, flows] : peers) {
        const bool sending_leaps = reweigh(association->send_weight, sched::combined_weight(flows[0]));
        if (reweigh(association->receive_weight, sched::combined_weight(flows[1])) || sending_leaps)
            leaping.insert({association->peer->our_association, association});
    }
    // A path with a small share is slow to look at its weight.
    for (const auto& [id, association] : leaping) mailboxes_.nudge(*association->peer, true);
}

void Fairness::enforce(Flow& flow, Instant now) {
    const Instant was_ready_at = flow.bucket.ready_at();
    flow.bucket.set_limit(lower(flow.sending.limit, flow.their_terms.limit), now);
    const bool sooner = was_ready_at > now && flow.bucket.ready_at() + 1ms < was_ready_at;
    if (sooner && flow.fresh_bytes > 0) mailboxes_.nudge(*flow.association->peer, false);
}

void Fairness::revise_terms(Flow& flow) {
    const auto bits = [](std::optional<Rate> limit) { return limit.value_or(Rate{}).bits_per_second(); };
    const bool weighted = has_weights_ || has_unequal_portions(*flow.association);
    const float weight = weighted ? static_cast<float>(flow.receiving.weight) : 0;
    const std::optional<Rate> limit = flow.receiving.limit;
    if (!differs(weight, flow.our_terms.weight) && !differs(bits(limit), bits(flow.our_terms.limit))) return;
    flow.our_terms.weight = weight;
    flow.our_terms.limit = limit;
    flow.our_terms.revision = ++flow.association->terms_revision;
    announce_terms(flow);
}

/// One stream can carry a flow's terms. If the peer has closed them all, there is no telling which it is
/// still draining, so each does.
void Fairness::announce_terms(const Flow& flow) {
    for (StreamEntry* entry : flow.streams) {
        if (!entry->stream.live()) continue;
        entry->stream.announce_again();
        on_news_(*entry);
        if (!entry->stream.closed_by_peer()) return;
    }
}

}  // namespace braid::engine
