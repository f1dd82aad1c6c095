#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "daemon/ports/l2/igmp.hpp"

namespace braid::ports {

/// When a host reports and leaves its groups on one link (RFC 2236). As in version 3, another member's report
/// never stands in for ours: a snooping switch must hear from each of its ports.
class IgmpHost {
public:
    /// A new group is reported at once, and then again after this, in case that was lost.
    static constexpr Duration repeat_interval = 500ms;
    static constexpr int unsolicited_reports = 3;
    static constexpr Duration version_1_router_timeout = 400s;

    /// Hosts with different seeds answer a query at different times.
    explicit IgmpHost(std::uint32_t seed) : random_(seed) {}

    void set_groups(std::span<const Ipv4Address> groups);
    /// The switch may have forgotten us.
    void on_link_up();
    void on_query(const IgmpQuery& query, Instant now);

    /// What to send now. To be called after set_groups(), and about ten times a second.
    std::vector<IgmpMessage> take_due(Instant now);

private:
    struct Membership {
        std::optional<Instant> report_at = Instant::min();
        int repeats_left = unsolicited_reports - 1;
    };

    std::map<Ipv4Address, Membership> memberships_;
    std::vector<Ipv4Address> left_;
    Instant version_1_until_ = Instant::min();
    std::minstd_rand random_;
};

}  // namespace braid::ports
