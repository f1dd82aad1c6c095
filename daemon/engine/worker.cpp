#include "daemon/engine/worker.hpp"

#include "daemon/engine/lane.hpp"

namespace braid::engine {

Worker::Worker(Core& core, std::size_t index, std::span<const std::unique_ptr<Lane>> all_lanes)
    : core_(core), index_(index), all_lanes_(all_lanes) {}

void Worker::check_in(Instant now) {
    // A step that moved something is followed at once by the next, so the time between them was work.
    const Duration since_last = now - std::exchange(step_began_at_, now);
    const Core::Access core(core_, effects_);
    core->crew().check_in(index_, moved_ ? since_last : 0us, held_);
    moved_ = !held_.empty() && core->advance(now);
}

bool Worker::step(Instant now, ReadClock read_clock) {
    check_in(now);
    // Lane by lane, so that a burst is still in the cache when it is copied.
    for (const LaneIndex lane : held_) {
        all_lanes_[lane]->claim(now, read_clock);
        if (!all_lanes_[lane]->commit()) continue;
        moved_ = true;
        if (read_clock) now = read_clock();
    }
    return moved_;
}

void Worker::claim(Instant now) {
    check_in(now);
    for (const LaneIndex lane : held_) all_lanes_[lane]->claim(now);
}

bool Worker::commit() {
    for (const LaneIndex lane : held_) moved_ |= all_lanes_[lane]->commit();
    return moved_;
}

bool Worker::in_bulk(Instant now) const {
    return std::ranges::any_of(held_, [&](LaneIndex lane) { return all_lanes_[lane]->in_bulk(now); });
}

std::optional<Instant> Worker::prepare_to_sleep(Instant now) {
    // Only an idle step shows that the ports are empty.
    if (moved_) return std::nullopt;
    const Core::Access core(core_, effects_);
    if (core->crew().must_check_in(index_)) return std::nullopt;
    Instant due = held_.empty() ? never : core->next_timer();
    for (const LaneIndex lane : held_) {
        if (core->has_mail(lane)) return std::nullopt;
        due = std::min(due, all_lanes_[lane]->next_timer());
    }
    // The last worker awake can no longer watch the clients for the others.
    const bool last_awake = !held_.empty() && core->crew().awake() == 1;
    if (due <= now || (last_awake && !core->streams().stop_watching())) return std::nullopt;
    core->crew().fall_asleep(index_);
    return due;
}

}  // namespace braid::engine
