#include "daemon/manager/idle_applications.hpp"

#include <algorithm>

namespace braid::engine {

void IdleApplications::keep(const ApplicationId& id, const ApplicationTotals& totals,
                            const sched::Rules& rules) {
    const bool did_nothing = totals.tx_bytes == 0 && totals.rx_bytes == 0 && totals.coflows_ended == 0 &&
                             totals.compression_in_bytes == 0;
    if (did_nothing) return;

    std::vector<Entry>& own = by_user_[id.user];
    own.push_back({id.name, totals});
    if (++count_ <= max_in_all && own.size() <= max_per_user) return;

    const auto has_rule = [&](const Entry& entry) { return rules.find(entry.name, id.user) != nullptr; };
    const auto without_rule = std::ranges::find_if_not(own, has_rule);
    own.erase(without_rule != own.end() ? without_rule : own.begin());
    --count_;
    if (own.empty()) by_user_.erase(id.user);
}

ApplicationTotals IdleApplications::take(const ApplicationId& id) {
    const auto user = by_user_.find(id.user);
    if (user == by_user_.end()) return {};
    std::vector<Entry>& own = user->second;
    const auto entry = std::ranges::find(own, id.name, &Entry::name);
    if (entry == own.end()) return {};

    const ApplicationTotals totals = entry->totals;
    own.erase(entry);
    --count_;
    if (own.empty()) by_user_.erase(user);
    return totals;
}

}  // namespace braid::engine
