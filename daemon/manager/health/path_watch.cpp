#include "daemon/manager/health/path_watch.hpp"

#include <fmt/format.h>

#include <utility>

namespace braid::engine {
namespace {

/// A shallow switch buffer loses packets too, but congestion control mostly holds that below this.
constexpr double lossy_share = 0.02;
// A fault ends only well clear of where it began.
constexpr double sound_share = 0.01;
constexpr double recovery_factor = 1.5;

std::string describe_offload(const std::string& device) {
    return fmt::format(
        "drops packets that use segmentation offload, so it does without, which costs CPU; try "
        "\"sudo ethtool -K {} tx-udp-segmentation off\", or a newer driver",
        device);
}

}  // namespace

std::string describe_rate(Rate rate) {
    const double megabits = rate / Rate::megabits(1);
    return megabits < 999.5 ? fmt::format("{:.0f} Mbit/s", megabits)
                            : fmt::format("{:.3g} Gbit/s", megabits / 1000);
}

void PathWatch::judge(const PathSample& path, std::span<const PathSample> paths, bool short_of_cpu,
                      Instant now, const Announce& announce) {
    slow_.expire(now);
    lossy_.expire(now);
    if (std::exchange(link_speed_, path.link_speed()) != path.link_speed()) best_ = {};
    best_ = std::max(best_, path.sent);
    if (path.in_use())
        judge_rate(path, find_shortfall(path, paths, short_of_cpu ? Rate{} : best_), now, announce);
    judge_loss(path, now, announce);
}

void PathWatch::judge_rate(const PathSample& path, std::optional<Shortfall> found, Instant now,
                           const Announce& announce) {
    // That the others have slowed down or gone does not mend it.
    if (!found && slow() && path.rate() < shortfall_.threshold * recovery_factor) return;
    if (found) shortfall_ = *found;
    if (!slow_.add(found.has_value(), now)) return;
    if (slow()) return announce(Severity::warning, describe_slowness());
    announce(Severity::info, "is no longer slow");
}

void PathWatch::judge_loss(const PathSample& path, Instant now, const Announce& announce) {
    const bool high = path.loss > (lossy() ? sound_share : lossy_share);
    const bool crowded = path.held_by_grant || path.queued;
    // The share is of the last few hundred packets, which may be old.
    if (high ? path.lost_packets == 0 || crowded : !path.in_use()) return;
    if (high) loss_ = loss_ == 0 ? path.loss : loss_ + (path.loss - loss_) / 4;
    const bool changed = lossy_.add(high, now);
    if (!high && !lossy()) loss_ = 0;
    if (!changed) return;
    if (lossy()) return announce(Severity::warning, describe_loss());
    announce(Severity::info, "is no longer lossy");
}

void PathWatch::judge_offload(bool runs_vanish, const std::string& device, Instant now,
                              const Announce& announce) {
    if (!offload_broken_.add(runs_vanish, now)) return;
    if (offload_broken()) return announce(Severity::warning, describe_offload(device));
    announce(Severity::info, "uses segmentation offload again");
}

std::string PathWatch::describe_slowness() const {
    return fmt::format(
        "is slow: {} where {} is expected; check its cables and switch ports, and what else loads them",
        describe_rate(shortfall_.rate), describe_rate(shortfall_.expected));
}

std::string PathWatch::describe_loss() const {
    return fmt::format(
        "is lossy: {:.0f}% of its packets are lost; replace its cables, or look for errors and drops on the "
        "switch",
        loss_ * 100);
}

std::vector<std::string> PathWatch::complaints(const std::string& device) const {
    std::vector<std::string> all;
    if (slow()) all.push_back(describe_slowness());
    if (lossy()) all.push_back(describe_loss());
    if (offload_broken()) all.push_back(describe_offload(device));
    return all;
}

}  // namespace braid::engine
