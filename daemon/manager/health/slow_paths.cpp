#include "daemon/manager/health/slow_paths.hpp"

namespace braid::engine {
namespace {

/// Where a path has shown that the reported speeds are true. Any smaller, and a few hosts that share an
/// uplink on one rail would look like a bad cable.
constexpr double slow_factor = 8;
/// Virtual NICs report one speed whatever they carry, and sound links often differ tenfold.
constexpr double slow_factor_unproven = 14;

/// Paths to one peer that meet at their slower end divide it in no fixed way, so they count together.
Rate with_port_mates(const PathSample& path, std::span<const PathSample> paths) {
    const auto sum_at = [&](LaneIndex LanePair::* side, Rate speed) {
        if (speed > path.link_speed()) return path.rate();
        Rate sum;
        for (const PathSample& other : paths) {
            if (other.ports.*side == path.ports.*side) sum += other.rate();
        }
        return sum;
    };
    return std::max(sum_at(&LanePair::local, path.local_speed), sum_at(&LanePair::remote, path.remote_speed));
}

/// A path that gets a small share of a busy port is not slow, unless it was slow on its own too.
bool merely_shares_port(const PathSample& path, Rate threshold, Rate port_threshold) {
    const bool slow_alone = path.alone > Rate{} && path.alone < threshold;
    return !slow_alone && path.port_sent >= port_threshold;
}

std::optional<Shortfall> compare(const PathSample& path, Rate rate, const PathSample& other) {
    const bool speeds_known = path.link_speed() > Rate{} && other.link_speed() > Rate{};
    const double scale = speeds_known ? path.link_speed() / other.link_speed() : 1;
    const bool proven = speeds_known && other.rate() > other.link_speed() / 2;
    // A much faster link may be held back by a CPU or a bus, so it must also fall behind the slower one.
    const double share = std::min(scale / (proven ? slow_factor : slow_factor_unproven), 0.5);
    const Rate threshold = other.rate() * share;
    if (rate >= threshold || merely_shares_port(path, threshold, other.port_sent * share))
        return std::nullopt;
    return Shortfall{.rate = rate, .expected = other.rate() * scale, .threshold = threshold};
}

}  // namespace

Rate PathSample::link_speed() const {
    if (local_speed == Rate{} || remote_speed == Rate{}) return std::max(local_speed, remote_speed);
    return std::min(local_speed, remote_speed);
}

std::optional<Shortfall> find_shortfall(const PathSample& path, std::span<const PathSample> paths,
                                        Rate best) {
    if (path.capacity == Rate{} || !path.in_use() || path.held_by_grant) return std::nullopt;
    if (paths.size() == 1) return compare(path, path.rate(), {.sent = best, .port_sent = best});

    const Rate rate = with_port_mates(path, paths);
    std::optional<Shortfall> worst;
    for (const PathSample& other : paths) {
        const std::optional<Shortfall> found = other.in_use() ? compare(path, rate, other) : std::nullopt;
        if (found && (!worst || found->expected > worst->expected)) worst = found;
    }
    return worst;
}

}  // namespace braid::engine
