#include "cli/check/diagnosis.hpp"

#include <fmt/format.h>

#include <functional>
#include <set>

#include "cli/text.hpp"

namespace braid::cli::check {
namespace {

using Standing = survey::Acquaintance::Standing;

/// Other traffic, or one lane of a fast port, can leave a sound cable a third of its speed.
constexpr double slow_factor = 5;
/// Where speeds are nominal, only other cables show what to expect, and sound NICs differ.
constexpr double slow_factor_among_nominal = 7;
constexpr double lossy_share = 0.003;
/// Where a job fills the path, a shallow buffer loses up to about this.
constexpr double lossy_share_under_load = 0.025;
constexpr Rate more_than_a_trickle = Rate::megabits(60);
constexpr std::uint64_t fewest_losses = 5;
constexpr double starved_share = 0.2;

double share_late(const CheckedHost& host) {
    return host.elapsed > Duration{} ? to_seconds(host.late) / to_seconds(host.elapsed) : 0;
}

/// What its paths show is then its own doing, and not their cables'.
bool is_impaired(const CheckedHost& host) {
    return host.fell_silent || share_late(host) >= starved_share;
}

bool has_sound_hosts(const Findings& findings, Direction direction) {
    return !is_impaired(findings.hosts[direction.from.host]) &&
           !is_impaired(findings.hosts[direction.to.host]);
}

/// The slower port's, unless that says nothing.
std::optional<Rate> true_speed(const Findings& findings, Direction direction) {
    const survey::Port& from = findings.port(direction.from);
    const survey::Port& to = findings.port(direction.to);
    if (from.speed_is_nominal || to.speed_is_nominal) return std::nullopt;
    return std::min(from.speed, to.speed);
}

Rate best_among_nominal(const Findings& findings) {
    Rate best;
    for (const auto& [direction, path] : findings.direct_paths()) {
        const auto flood = findings.cables.find(direction);
        if (flood != findings.cables.end() && !true_speed(findings, direction))
            best = std::max(best, flood->second.rate);
    }
    return best;
}

/// Every host has a slow one, and it is more than one cable: that is a kind of NIC.
bool is_by_design(const std::vector<Direction>& slow, const Findings& findings) {
    std::set<End> slow_ends;
    for (const Direction direction : slow) slow_ends.insert({direction.from, direction.to});
    for (const auto& [direction, flood] : findings.cables) {
        if (std::ranges::count(slow, direction) > 0) continue;
        slow_ends.erase(direction.from);
        slow_ends.erase(direction.to);
    }
    std::set<HostIndex> hosts;
    for (const End end : slow_ends) hosts.insert(end.host);
    return slow_ends.size() > 2 && hosts.size() == findings.hosts.size();
}

/// A port whose every direction out, or in, is bad explains them. Of two such, the one that explains more is
/// blamed, and else the sender.
End blame(Direction bad, const std::map<Direction, bool>& is_bad) {
    const auto explains = [&](End Direction::* side) {
        std::size_t count = 0;
        for (const auto& [other, other_is_bad] : is_bad) {
            if (other.*side != bad.*side) continue;
            if (!other_is_bad) return std::size_t{0};
            ++count;
        }
        return count;
    };
    return explains(&Direction::to) > explains(&Direction::from) ? bad.to : bad.from;
}

class Diagnosis {
public:
    explicit Diagnosis(const Findings& findings) : findings_(findings), paths_(findings.direct_paths()) {
        std::erase_if(paths_, [&](const auto& item) { return !has_sound_hosts(findings, item.first); });
        for (const auto& [direction, path] : findings.direct_paths()) {
            if (path.works) working_.insert({direction.from, direction.to});
        }
        for (const std::vector<End>& segment : findings.segments()) {
            for (const End end : segment) segment_of_[end] = segment;
        }
    }

    std::vector<Problem> run() {
        judge_checked_hosts();
        judge_other_hosts();
        judge_one_way();
        judge_idle_ports();
        judge_rates();
        judge_loss();
        judge_mtus();
        if (problems_.empty()) judge_pairs();
        return std::move(problems_);
    }

private:
    using Describe = std::function<std::string(Direction, End blamed)>;

    [[nodiscard]] std::string name(End end) const {
        return fmt::format("{} on {}", findings_.port(end).device, findings_.name(end.host));
    }

    /// Between two ports alone, nothing shows which end is at fault.
    [[nodiscard]] std::string cable_of(End end) const {
        const auto segment = segment_of_.find(end);
        if (segment == segment_of_.end() || segment->second.size() != 2) return "the cable of " + name(end);
        return fmt::format("the cable between {} and {}", name(segment->second[0]), name(segment->second[1]));
    }

    void add(const std::string& host, const std::string& device, const char* kind, std::string cause) {
        const auto same = [&](const Problem& other) {
            return other.host == host && other.device == device && (other.kind == kind || device.empty());
        };
        if (std::ranges::none_of(problems_, same))
            problems_.push_back({host, device, kind, std::move(cause)});
    }

    void add(End end, const char* kind, std::string cause) {
        add(findings_.name(end.host), findings_.port(end).device, kind, std::move(cause));
    }

    void add_each(const std::map<Direction, bool>& is_bad, const char* kind, const Describe& describe) {
        for (const auto& [direction, bad] : is_bad) {
            if (!bad) continue;
            const End end = blame(direction, is_bad);
            // Both ends of one cable get one sentence.
            const bool mirrored = direction.to < direction.from && is_bad.contains(direction.reversed()) &&
                                  is_bad.at(direction.reversed());
            add(end, kind, describe(mirrored ? direction.reversed() : direction, end));
        }
    }

    void judge_checked_hosts() {
        for (const CheckedHost& host : findings_.hosts) {
            const std::string& own = host.latest.name;
            if (share_late(host) >= starved_share) {
                add(own, "", "starved",
                    fmt::format(
                        "the daemon on {} is starved of CPU: it waited for a core {:.0f}% of the time; raise "
                        "its CPU quota or its priority, or leave it a core",
                        own, 100 * std::min(share_late(host), 1.0)));
            } else if (host.fell_silent) {
                add(own, "", "silent",
                    fmt::format("the daemon on {} does not answer: it has stopped, or is starved of CPU; see "
                                "\"braid status\" there",
                                own));
            }
        }
    }

    void judge_other_hosts() {
        // The most telling comes first.
        for (const Standing standing : {Standing::other_version, Standing::other_key, Standing::peer,
                                        Standing::silent, Standing::absent}) {
            for (HostIndex witness = 0; witness < findings_.hosts.size(); ++witness) {
                for (const survey::Acquaintance& other : findings_.hosts[witness].latest.others) {
                    if (other.standing == standing && !is_checked(other.name))
                        judge_other_host(other, witness);
                }
            }
        }
        if (findings_.hosts.size() == 1 && problems_.empty()) {
            add(findings_.name(0), "", "alone",
                fmt::format("{} has no peer; \"sudo braid doctor\" looks for the cause", findings_.name(0)));
        }
    }

    [[nodiscard]] bool is_checked(const std::string& name_or_address) const {
        return std::ranges::any_of(findings_.hosts, [&](const CheckedHost& host) {
            const auto has_it = [&](const survey::Port& port) {
                return port.address.to_string() == name_or_address;
            };
            return host.latest.name == name_or_address || std::ranges::any_of(host.latest.ports, has_it);
        });
    }

    void judge_other_host(const survey::Acquaintance& other, HostIndex witness) {
        const std::string& own = other.name;
        if (other.standing == Standing::other_version) {
            add(own, "", "version",
                fmt::format("{} runs another version of Braid, which {} cannot speak with; install the same "
                            "version on all hosts",
                            own, findings_.name(witness)));
        } else if (other.standing == Standing::other_key) {
            add(own, "", "key",
                fmt::format(
                    R"({} is heard, but has lost the cluster's key; run "sudo braid invite" here, and "sudo )"
                    R"(braid join" there)",
                    own));
        } else if (other.standing == Standing::peer) {
            add(own, "", "unreachable",
                fmt::format("{} is a peer of {}, but more than {} relays away from {}; add a cable", own,
                            findings_.name(witness), max_relays, findings_.name(findings_.own)));
        } else if (const survey::Port* port = port_that_hears(other.daemon, witness)) {
            add(findings_.name(witness), port->device, "one_way",
                fmt::format(
                    "{0} on {1} hears {2}, but gets no answer: the cable works one way only, or a firewall "
                    "on {2} drops Braid's packets",
                    port->device, findings_.name(witness), own));
            add(own, "", "missing", fmt::format("{} is missing: it is heard, but does not answer", own));
        } else {
            add(own, "", "missing",
                fmt::format(
                    "{0} is missing; check that its host and its daemon run, and its cables, or run \"sudo "
                    "braid evict\" with its name if it has gone for good",
                    own));
        }
    }

    [[nodiscard]] const survey::Port* port_that_hears(DaemonId daemon, HostIndex witness) const {
        for (const survey::Path& path : findings_.hosts[witness].latest.paths) {
            // One that has worked is heard for a while after its host has stopped.
            if (path.peer == daemon && path.heard && path.failed && !path.has_worked)
                return findings_.hosts[witness].port(path.from);
        }
        return nullptr;
    }

    /// A port that hears another, which does not answer. That is no loss while both have other paths.
    void judge_one_way() {
        std::map<Direction, bool> is_bad;
        for (const auto& [direction, path] : paths_) {
            const auto back = paths_.find(direction.reversed());
            const bool heard_there = back != paths_.end() && back->second.heard;
            // Paths that have worked are heard for a while after a cut.
            if (path.heard && heard_there && path.has_worked && !path.works) continue;
            if (path.works || path.heard) is_bad.try_emplace(direction.reversed(), false);
            if (path.works || !path.heard || !path.failed) continue;
            if (!working_.contains(direction.from) || !working_.contains(direction.to))
                is_bad[direction] = true;
        }
        add_each(is_bad, "one_way", [&](Direction direction, End blamed) {
            return fmt::format(
                "{} works one way only: what {} sends does not reach {}; replace it, or check the "
                "firewall",
                cable_of(blamed), name(direction.from), name(direction.to));
        });
        for (const auto& [direction, bad] : is_bad) {
            if (bad) explained_.insert({direction.from, direction.to});
        }
    }

    /// A spare port is no problem. One that has worked is, and so is one with an address among others'.
    void judge_idle_ports() {
        for (HostIndex host = 0; host < findings_.hosts.size(); ++host) {
            for (const survey::Port& port : findings_.hosts[host].latest.ports) {
                const End end{host, port.id};
                if (port.drained || working_.contains(end) || explained_.contains(end) ||
                    is_impaired(findings_.hosts[host]) || !(has_lost_a_path(end) || shares_a_subnet(end)))
                    continue;
                add(end, "dead",
                    fmt::format("{} {}; check its cable, and the port at the other end", name(end),
                                port.up ? "reaches no other host" : "is down"));
            }
        }
    }

    /// The other port does not explain why no path joins the two. On a direct cable both would be down.
    [[nodiscard]] bool should_reach(End end, End other) const {
        const survey::Port& port = findings_.port(other);
        return other.host != end.host && !is_impaired(findings_.hosts[other.host]) && !port.drained &&
               (port.up || !findings_.port(end).up);
    }

    [[nodiscard]] bool has_lost_a_path(End end) const {
        return std::ranges::any_of(paths_, [&](const auto& item) {
            return item.first.from == end && item.second.has_worked && should_reach(end, item.first.to);
        });
    }

    [[nodiscard]] bool shares_a_subnet(End end) const {
        constexpr unsigned usual_prefix = 24;
        constexpr unsigned point_to_point_prefix = 30;
        const auto within = [&](End one, End other, unsigned prefix) {
            return in_one_subnet(findings_.port(one).address, findings_.port(other).address, prefix);
        };
        const Ipv4Address address = findings_.port(end).address;
        const bool link_local = in_one_subnet(address, Ipv4Address{0xa9fe'0000}, 16);
        if (address == Ipv4Address{} || link_local) return false;
        // Direct cables often have neighbouring /30s.
        const bool among_cables = std::ranges::any_of(segment_of_, [&](const auto& item) {
            const std::vector<End>& ends = item.second;
            return ends.size() == 2 && within(end, ends[0], usual_prefix) &&
                   within(ends[0], ends[1], point_to_point_prefix);
        });
        for (HostIndex host = 0; host < findings_.hosts.size(); ++host) {
            for (const survey::Port& port : findings_.hosts[host].latest.ports) {
                if (should_reach(end, {host, port.id}) &&
                    within(end, {host, port.id}, among_cables ? point_to_point_prefix : usual_prefix))
                    return true;
            }
        }
        return false;
    }

    void judge_rates() {
        std::map<Direction, bool> is_bad;
        for (const auto& [direction, path] : paths_) {
            if (path.works && findings_.cables.contains(direction)) is_bad[direction] = false;
        }
        for (const Direction direction : slow_directions(findings_)) is_bad[direction] = true;
        add_each(is_bad, "slow", [&](Direction direction, End blamed) {
            const std::optional<Rate> speed = true_speed(findings_, direction);
            return fmt::format("{} is slow: it carries {} where {} {}; reseat or replace it",
                               cable_of(blamed), format_rate(findings_.cables.at(direction).rate),
                               speed ? "its ports have" : "another carries",
                               format_rate(speed.value_or(best_among_nominal(findings_))));
        });
    }

    void judge_loss() {
        const auto loss = [](const survey::Path& path) {
            return static_cast<double>(path.lost) / static_cast<double>(std::max(path.packets, path.lost));
        };
        std::map<Direction, bool> is_bad;
        for (const auto& [direction, path] : paths_) {
            const bool loaded =
                std::max(findings_.port(direction.from).sent, findings_.port(direction.to).received) >
                more_than_a_trickle * static_cast<double>(findings_.hosts.size());
            if (path.works) {
                is_bad[direction] =
                    path.lost >= fewest_losses &&
                    loss(path) >= (loaded ? lossy_share_under_load : lossy_share);
            }
        }
        add_each(is_bad, "lossy", [&](Direction direction, End blamed) {
            return fmt::format(
                "{} loses {:.1f}% of its packets; replace it, or look for errors on the switch",
                cable_of(blamed), 100 * loss(paths_.at(direction)));
        });
    }

    void judge_mtus() {
        std::map<Direction, bool> is_bad;
        for (const auto& [direction, path] : findings_.direct_paths()) {
            if (path.works) is_bad[direction] = path.narrowed;
        }
        add_each(is_bad, "mtu", [&](Direction direction, End blamed) {
            return fmt::format(
                "{} has MTU {}, but packets above {} bytes are dropped on the way; enable jumbo frames "
                "on the switch, or lower the ports' MTU",
                name(blamed), findings_.port(blamed).mtu, findings_.direct_paths().at(direction).mtu);
        });
    }

    /// Only for a gap that nothing else explains.
    void judge_pairs() {
        for (HostIndex from = 0; from < findings_.hosts.size(); ++from) {
            for (HostIndex to = from + 1; to < findings_.hosts.size(); ++to) {
                if (!findings_.paths_between(from, to).empty()) continue;
                add(findings_.name(to), "", "unreachable",
                    fmt::format("{} does not reach {}, even through {} relays; add a cable",
                                findings_.name(from), findings_.name(to), max_relays));
            }
        }
    }

    const Findings& findings_;
    std::map<Direction, survey::Path> paths_;  ///< Between hosts that are not impaired.
    std::set<End> working_;
    std::set<End> explained_;  ///< Ports that are idle because of a problem that has been named.
    std::map<End, std::vector<End>> segment_of_;
    std::vector<Problem> problems_;
};

}  // namespace

std::vector<Direction> slow_directions(const Findings& findings) {
    const Rate best = best_among_nominal(findings);
    std::vector<Direction> slow;
    std::vector<Direction> slow_among_nominal;
    for (const auto& [direction, path] : findings.direct_paths()) {
        const auto flood = findings.cables.find(direction);
        if (flood == findings.cables.end() || !path.works || flood->second.short_of_cpu ||
            !has_sound_hosts(findings, direction))
            continue;
        const std::optional<Rate> speed = true_speed(findings, direction);
        const Rate least = speed ? *speed / slow_factor : best / slow_factor_among_nominal;
        if (std::max(flood->second.rate, flood->second.with_others) < least)
            (speed ? slow : slow_among_nominal).push_back(direction);
    }
    if (!is_by_design(slow_among_nominal, findings))
        slow.insert(slow.end(), slow_among_nominal.begin(), slow_among_nominal.end());
    return slow;
}

std::vector<Problem> diagnose(const Findings& findings) {
    return Diagnosis(findings).run();
}

}  // namespace braid::cli::check
