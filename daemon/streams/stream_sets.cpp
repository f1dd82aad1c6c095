#include "daemon/streams/stream_sets.hpp"

namespace braid::engine {
namespace {

void set_bit(std::atomic<SetMask>& mask, std::size_t index, bool on) {
    const SetMask bit = SetMask{1} << index;
    if (((mask.load() & bit) != 0) != on) mask ^= bit;
}

}  // namespace

template <class Visit>
void StreamSets::Access::for_each_held(Visit&& visit) {
    if (holds_all_) {
        for (StreamSet& set : sets_) visit(set);
    } else if (held_) {
        visit(*held_);
    }
}

void StreamSets::Access::take(StreamSet& set) {
    let_go();
    for (;;) {
        const bool joined = sets_.joined_;
        StreamSet& locked = joined ? sets_[0] : set;
        locked.lock_.lock();
        if (sets_.joined_ == joined) return enter(locked, joined);
        locked.lock_.unlock();
    }
}

void StreamSets::Access::to_all() {
    if (holds_all_) return;
    let_go();
    sets_[0].lock_.lock();
    if (!sets_.joined_.exchange(true)) {
        // Whoever takes one of these afterwards sees the flag, and queues for the first.
        for (std::size_t index = 1; index < count; ++index) const std::lock_guard outwait(sets_[index].lock_);
    }
    enter(sets_[0], true);
}

void StreamSets::Access::enter(StreamSet& first, bool all) {
    held_ = &first;
    holds_all_ = all;
    for_each_held([&](StreamSet& set) {
        assert(!set.effects_);
        set.effects_ = &effects_;
        set.now_ = std::max(set.now_, now_);
    });
}

StreamEntry* StreamSets::Access::to(StreamHandle stream) {
    StreamSet& home = sets_[static_cast<std::uint64_t>(stream) % count];
    if (StreamEntry* entry = to(home).find(stream)) return entry;
    StreamSet* heir = sets_.heir_of(stream);
    return heir ? to(*heir).find(stream) : nullptr;
}

void StreamSets::Access::settle() {
    // A branch touches its trunk, and a trunk its branches, across sets.
    for (bool again = true; again;) {
        again = false;
        for_each_held([&](StreamSet& set) { again |= set.settle() && holds_all_; });
    }
}

void StreamSets::Access::let_go() {
    if (!held_) return;
    settle();
    bool watching = false;
    for_each_held([&](StreamSet& set) {
        watching |= sets_.publish(set);
        set.effects_ = nullptr;
    });
    if (std::exchange(holds_all_, false) && sets_.fans_ == 0) sets_.joined_ = false;
    std::exchange(held_, nullptr)->lock_.unlock();

    // A watched client does not ring, so somebody has to be looking.
    if (watching) sets_.workers_.wake_any();
    sets_.carry_out(effects_);
}

StreamSets::StreamSets(std::size_t lanes, Surroundings& surroundings, WorkerWaker& workers,
                       ReadClock lock_clock)
    : surroundings_(surroundings), workers_(workers), lane_mail_(lanes) {
    assert(lanes <= std::numeric_limits<LaneMask>::digits);
    while (sets_.size() < count) sets_.emplace_back(*this, sets_.size(), lanes).lock_.time_with(lock_clock);
}

bool StreamSets::publish(StreamSet& set) {
    if (const Instant due = set.earliest_timer(); due != set.next_timer()) {
        set.next_timer_.store(due, std::memory_order_relaxed);
        set_bit(with_timers_, set.index(), due != never);
    }
    set_bit(with_watched_, set.index(), !set.watched_.empty());
    return !set.watched_.empty();
}

void StreamSets::carry_out(Effects& effects) {
    if (effects.lanes_to_wake != 0) workers_.wake_for(std::exchange(effects.lanes_to_wake, 0));
    for (const Effects::Doorbell& doorbell : effects.doorbells) {
        if (doorbell.reader) doorbell.end->wake_reader();
        if (doorbell.writer) doorbell.end->wake_writer();
    }
    for (const Effects::Freeing& freeing : effects.freeings) freeing.end->free_pages(freeing.pages);
    for (IncomingStream& stream : effects.incoming) surroundings_.on_incoming(std::move(stream));
    if (std::exchange(effects.manager_wanted, false)) surroundings_.wake_manager();
    effects.doorbells.clear();
    effects.freeings.clear();
    effects.incoming.clear();
}

void StreamSets::adopt_fan(StreamEntry& trunk, std::unique_ptr<FanHooks> fan) {
    assert(joined_ && trunk.set == &sets_[0]);
    trunk.fan = fan.get();
    trunk.own_fan = std::move(fan);
    ++fans_;
}

StreamSet* StreamSets::heir_of(StreamHandle stream) {
    const std::lock_guard lock(heirs_mutex_);
    const auto found = heirs_.find(stream);
    return found == heirs_.end() ? nullptr : found->second;
}

void StreamSets::set_heir(StreamHandle stream, StreamSet* heir) {
    const std::lock_guard lock(heirs_mutex_);
    if (heir) {
        heirs_[stream] = heir;
    } else {
        heirs_.erase(stream);
    }
}

LockUsage StreamSets::lock_usage() {
    LockUsage total;
    for (StreamSet& set : sets_) {
        const LockUsage own = set.lock_.usage();
        total.acquisitions += own.acquisitions;
        total.held += own.held;
        total.waited += own.waited;
    }
    return total;
}

}  // namespace braid::engine
