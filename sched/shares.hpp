// Divides one direction of a host's traffic: users' caps over applications, applications over their flows.
#pragma once

#include <map>
#include <span>

#include "base/ids.hpp"
#include "sched/rules.hpp"

namespace braid::sched {

/// Keeps a cap exact over time, whatever its division among flows got wrong for a moment.
class Cap {
public:
    void set(std::optional<Rate> limit);
    void charge(Bytes moved, Duration elapsed);

    [[nodiscard]] std::optional<Rate> limit() const { return limit_; }
    /// The limit, corrected for what was over or under it lately.
    [[nodiscard]] std::optional<Rate> budget() const;

private:
    std::optional<Rate> limit_;
    double seconds_saved_ = 0;
};

/// An application, in one direction.
struct Account {
    UserId user = 0;
    bool has_rule = false;
    double weight = 1;
    Cap cap;
};

/// The streams between one application here and one at a peer, in one direction.
struct Flow {
    Account* account = nullptr;
    bool local = false;  ///< It crosses no port, so it takes nothing from its application's weight.

    double portion = 1;  ///< Its claim against its application's other flows. Coflows change it.
    /// The very same packets serve all flows that name one fan. So they count as one flow of each
    /// application, user and path that has any of them, and all have the weight of the heaviest.
    std::optional<FanId> fan;

    // Measured.
    Bytes moved = 0;       ///< Since the last division.
    bool waiting = false;  ///< Known to want more.
    Rate rate;

    // Decided.
    double weight = 1;
    std::optional<Rate> limit;
};

class Shares {
public:
    void set_user_limits(const std::vector<UserRule>& users);

    /// Brings the flows' rates up to date, and gives each its weight and limit.
    void divide(std::span<Flow* const> flows, Duration elapsed);

private:
    std::map<UserId, Cap> user_caps_;
};

/// What flows that share a path weigh together. One that uses little of its share adds little.
double combined_weight(std::span<const Flow* const> flows);

struct Claim {
    double weight = 1;
    Rate demand;
};

/// The rate per unit of weight at which the claims, none above its demand, add up to `total`.
/// Empty if all demands fit.
std::optional<Rate> water_level(std::vector<Claim> claims, Rate total);

}  // namespace braid::sched
