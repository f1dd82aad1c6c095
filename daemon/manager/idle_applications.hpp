#pragma once

#include <map>
#include <vector>

#include "daemon/streams/application.hpp"
#include "sched/rules.hpp"

namespace braid::engine {

/// The totals of applications that have no stream, so that their counters go on from there with the next.
/// Only status reads them: they have no part in the division of shares. The manager's own.
class IdleApplications {
public:
    /// Clients choose their names, so each user has room for so many, and makes room only among its own.
    static constexpr std::size_t max_per_user = 128;
    /// One person can have thousands of user ids, through user namespaces. Status must still fit a message.
    static constexpr std::size_t max_in_all = 128 * max_per_user;

    struct Entry {
        std::string name;
        ApplicationTotals totals;
    };

    /// Without room, it forgets the user's application that has been idle longest, those with a rule last.
    void keep(const ApplicationId& id, const ApplicationTotals& totals, const sched::Rules& rules);
    /// Zeros if none were kept.
    ApplicationTotals take(const ApplicationId& id);

    /// Each user's, from the one that has been idle longest.
    [[nodiscard]] const std::map<sched::UserId, std::vector<Entry>>& by_user() const { return by_user_; }

private:
    std::map<sched::UserId, std::vector<Entry>> by_user_;
    std::size_t count_ = 0;
};

}  // namespace braid::engine
