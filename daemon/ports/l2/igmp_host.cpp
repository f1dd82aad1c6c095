#include "daemon/ports/l2/igmp_host.hpp"

#include <algorithm>

namespace braid::ports {

void IgmpHost::set_groups(std::span<const Ipv4Address> groups) {
    std::erase_if(memberships_, [&](const auto& entry) {
        const bool leaves = std::ranges::count(groups, entry.first) == 0;
        if (leaves) left_.push_back(entry.first);
        return leaves;
    });
    for (const Ipv4Address group : groups) {
        memberships_.try_emplace(group);
        std::erase(left_, group);
    }
}

void IgmpHost::on_link_up() {
    for (auto& [group, membership] : memberships_) membership = {};
}

void IgmpHost::on_query(const IgmpQuery& query, Instant now) {
    if (query.version_1) version_1_until_ = now + version_1_router_timeout;
    // The other half is for the wait until take_due().
    std::uniform_int_distribution<Duration::rep> delay{0, query.max_response_time.count() / 2};
    for (auto& [group, membership] : memberships_) {
        if (query.group && query.group != group) continue;
        membership.report_at =
            std::min(membership.report_at.value_or(Instant::max()), now + Duration{delay(random_)});
    }
}

std::vector<IgmpMessage> IgmpHost::take_due(Instant now) {
    using enum IgmpMessage::Type;
    const bool version_1 = now < version_1_until_;
    std::vector<IgmpMessage> due;
    for (const Ipv4Address group : left_) {
        if (!version_1) due.push_back({leave, group});
    }
    left_.clear();
    for (auto& [group, membership] : memberships_) {
        if (!membership.report_at || now < *membership.report_at) continue;
        due.push_back({version_1 ? version_1_report : report, group});
        membership.report_at.reset();
        if (membership.repeats_left > 0) {
            --membership.repeats_left;
            membership.report_at = now + repeat_interval;
        }
    }
    return due;
}

}  // namespace braid::ports
