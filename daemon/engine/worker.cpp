#include "daemon/engine/worker.hpp"

#include "daemon/engine/lane.hpp"

namespace braid::engine {

Worker::Worker(Core& core, std::size_t index, std::vector<Lane*> lanes)
    : core_(core), index_(index), lanes_(std::move(lanes)) {}

void Worker::serve_clients(Instant now) {
    const Core::Access core(core_, effects_);
    core->mailboxes().set_asleep(index_, false);
    moved_ = core->advance(now);
}

bool Worker::step(Instant now) {
    serve_clients(now);
    // Lane by lane, so that a burst is still in the cache when it is copied.
    for (Lane* lane : lanes_) {
        lane->claim(now);
        moved_ |= lane->commit();
    }
    return moved_;
}

void Worker::claim(Instant now) {
    serve_clients(now);
    for (Lane* lane : lanes_) lane->claim(now);
}

bool Worker::commit() {
    for (Lane* lane : lanes_) moved_ |= lane->commit();
    return moved_;
}

std::optional<Instant> Worker::prepare_to_sleep(Instant now) {
    // Only an idle step shows that the ports are empty.
    if (moved_) return std::nullopt;
    const Core::Access core(core_, effects_);
    Instant due = core->next_timer();
    for (const Lane* lane : lanes_) {
        if (core->has_mail(lane->index())) return std::nullopt;
        due = std::min(due, lane->next_timer());
    }
    // The last worker awake can no longer watch the clients for the others.
    if (due <= now || (core->mailboxes().workers_awake() == 1 && !core->streams().stop_watching()))
        return std::nullopt;
    core->mailboxes().set_asleep(index_, true);
    return due;
}

}  // namespace braid::engine
