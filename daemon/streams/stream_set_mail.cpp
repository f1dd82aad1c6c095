// The part of StreamSet that leaves word for lanes and for the manager.
#include <fmt/format.h>

#include "daemon/streams/stream_sets.hpp"

namespace braid::engine {

LaneMail& StreamSet::tell_lane(LaneIndex lane) {
    sets_.lane_mail_[lane].sets |= SetMask{1} << index_;
    effects_->lanes_to_wake |= LaneMask{1} << lane;
    return lane_mail_[lane];
}

void StreamSet::tell_lanes(const std::shared_ptr<Association>& association) {
    for (const auto& [lanes, path] : association->paths) {
        auto& changed = tell_lane(lanes.local).changed;
        if (changed.empty() || changed.back() != association) changed.push_back(association);
    }
}

void StreamSet::nudge(const Association& association, bool busy_ones_too) {
    for (SharedPath* path : association.chosen) {
        if (path->nudged || !path->report.usable || !(path->waiting || busy_ones_too)) continue;
        path->nudged = true;
        tell_lane(path->lanes.local).nudged.push_back(route_key(association.peer.our_id, path->lanes.remote));
    }
}

ManagerMail& StreamSet::tell_manager() {
    sets_.manager_mail_ |= SetMask{1} << index_;
    effects_->manager_wanted = true;
    return manager_mail_;
}

void StreamSet::report(const std::shared_ptr<Association>& association) {
    if (!std::exchange(association->reported, true)) tell_manager().changed.push_back(association);
}

ManagerMail StreamSet::take_manager_mail() {
    for (const auto& association : manager_mail_.changed) association->reported = false;
    return std::exchange(manager_mail_, {});
}

void StreamSet::keep_manager_dividing() {
    effects_->manager_wanted |= !sets_.manager_is_dividing_;
}

void StreamSet::log_loss(const StreamEntry& entry, std::string_view cause) {
    if (!entry.association || entry.stream.undelivered() == 0) return;
    ManagerMail& mail = tell_manager();
    if (mail.losses.size() == ManagerMail::most_losses) {
        ++mail.losses_left_out;
        return;
    }
    mail.losses.push_back(fmt::format("undelivered: {} bytes from \"{}\" to {}: {}",
                                      entry.stream.undelivered(), entry.application->id.name,
                                      entry.association->peer.name, cause));
}

}  // namespace braid::engine
