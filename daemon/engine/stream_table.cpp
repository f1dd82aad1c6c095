#include "daemon/engine/stream_table.hpp"

#include <fmt/format.h>

namespace braid::engine {
namespace {

using transport::Stream;

constexpr Duration watch_time = 2ms;
/// Beyond this many, reading idle streams costs more than their doorbells would.
constexpr std::size_t most_watched_while_idle = 16;
constexpr Duration longest_wake_delay = 1ms;
/// Reviews fall on the grid of the core's housekeeping, so an idle worker does not wake for them.
constexpr Duration review_grid = 100ms;
constexpr Duration loan_retry_interval = 10ms;
/// So that thousands of streams that opened together do not hold up one step.
constexpr int most_reviews_per_step = 32;

StreamId stream_id(std::uint64_t number, bool opened_by_initiator) {
    return StreamId{number * 2 + (opened_by_initiator ? 0 : 1)};
}

bool is_trunk(const StreamEntry& entry) {
    return entry.fan && &entry.fan->trunk() == &entry;
}

/// Empty unless the other host is what failed.
std::string_view cause_of_loss(ipc::StreamError error) {
    if (error == ipc::StreamError::peer_stopped) return "that host's daemon stopped";
    if (error == ipc::StreamError::timed_out) return "no path to that host worked";
    if (error == ipc::StreamError::key_mismatch) return "that host has left the cluster";
    return {};
}

}  // namespace

StreamEntry* StreamTable::find(StreamHandle handle) const {
    const auto found = entries_.find(handle);
    return found == entries_.end() ? nullptr : found->second.get();
}

StreamEntry& StreamTable::add(Stream::Role role, Service service) {
    const StreamHandle handle{++handles_given_};
    return *(entries_[handle] = std::make_unique<StreamEntry>(handle, role, service));
}

void StreamTable::attach(StreamEntry& entry, const ApplicationId& application,
                         std::shared_ptr<transport::StreamEnd> end) {
    entry.stream.attach(std::move(end));
    fairness_.attach(entry, application, now_);
    if (entry.fan_notice && !entry.association->local) {
        entry.association->their_branches[entry.id] = *entry.fan_notice;
        mailboxes_.tell_lanes(entry.association);
    }
    notice(entry);
}

void StreamTable::add_fan(StreamEntry& trunk, const FanSetup& setup, Fan::Identity identity) {
    fans_.emplace_back(trunk, setup, std::move(identity), mailboxes_, ports_,
                       [this](StreamEntry& entry) { touch(entry); });
}

void StreamTable::release(StreamEntry& entry) {
    read_client(entry);
    if (entry.fan && !is_trunk(entry)) {
        // Whether a branch drains depends on whether its fan has ended, which we may not have seen yet.
        read_client(entry.fan->trunk());
        entry.stream.keep_up_with(entry.fan->trunk().stream);
    }
    entry.stream.release();
}

void StreamTable::bind(StreamEntry& entry, const std::shared_ptr<Association>& association, StreamId id) {
    entry.association = association;
    entry.id = id;
    association->streams[id] = &entry;
    touch(entry);
}

void StreamTable::open_towards(StreamEntry& entry, const std::shared_ptr<Association>& association) {
    bind(entry, association, stream_id(association->streams_opened++, association->peer->initiator));
}

void StreamTable::on_frame(const std::shared_ptr<Association>& association, const wire::StreamFrame& frame) {
    StreamEntry* entry = association->find(frame.stream);
    if (!entry) {
        const std::uint64_t number = static_cast<std::uint64_t>(frame.stream) / 2;
        const bool theirs = frame.stream == stream_id(number, !association->peer->initiator);
        if (!theirs || association->opened_by_peer.contains(number) ||
            association->opened_by_peer.overgrown())
            return;
        association->opened_by_peer.insert({number, number + 1});
        if (frame.reset_reason != 0) return;
        entry = &add(Stream::Role::accepting, frame.service);
        entry->fan_notice = frame.fan;
        bind(*entry, association, frame.stream);
        effects_.incoming.push_back({entry->handle, frame.service, association->peer->name});
    }
    const Bytes taken_back = entry->stream.credit_taken_back();
    entry->stream.on_frame(frame);
    // The position at which its reader is to ring has changed.
    if (entry->stream.credit_taken_back() != taken_back) watch(*entry);
    if (frame.coflow && frame.coflow->revision > entry->their_coflow.revision)
        entry->their_coflow = *frame.coflow;
    fairness_.on_terms(*entry, frame.terms, now_);
    touch(*entry);
}

void StreamTable::on_outcome(Association& association, transport::LanePair lanes,
                             const transport::Outcome& outcome) {
    StreamEntry* entry = association.find(outcome.cargo.stream);
    if (!entry) return;
    if (outcome.cargo.kind == transport::Cargo::Kind::data) {
        entry->stream.on_data_outcome(outcome.cargo.range, outcome.delivered);
    } else if (outcome.cargo.kind == transport::Cargo::Kind::multicast_probe) {
        entry->fan->on_hearing(*entry, lanes, outcome.delivered);
    } else {
        entry->stream.on_announcement(outcome.cargo.range.begin, outcome.delivered);
    }
    touch(*entry);
}

void StreamTable::fail_all(ipc::StreamError error) {
    for (const auto& [handle, entry] : entries_) {
        entry->stream.fail(error);
        touch(*entry);
    }
}

void StreamTable::count_sent(StreamEntry& entry, Bytes size) {
    entry.application->tx_bytes += size;
    fairness_.count_sent(entry, size, now_);
    watch(entry.fan ? entry.fan->trunk() : entry);
}

void StreamTable::count_multicast(StreamEntry& entry, Bytes size, bool first) {
    if (!first) return fairness_.count_sent(entry, size, now_);
    entry.application->multicast_bytes.outgoing += size;
    count_sent(entry, size);
}

void StreamTable::count_received(StreamEntry& entry, Bytes size, bool by_multicast) {
    entry.application->rx_bytes += size;
    if (by_multicast) entry.application->multicast_bytes.incoming += size;
    fairness_.count_received(entry, size, now_);
    touch(entry);
    watch(entry);
}

void StreamTable::touch(StreamEntry& entry) {
    if (!std::exchange(entry.unsettled, true)) unsettled_.push(&entry);
}

void StreamTable::settle(Instant now) {
    now_ = std::max(now_, now);
    // Dropping one stream may touch another.
    while (!unsettled_.empty()) {
        StreamEntry* entry = unsettled_.pop();
        entry->unsettled = false;
        if (is_trunk(*entry)) {
            settle_trunk(*entry->fan);
            continue;
        }
        publish(*entry, false);
        fairness_.follow(*entry, now_);
        if (entry->association) enqueue(*entry);
        if (entry->fan) touch(entry->fan->trunk());
        // A stream that never found its host has nobody to wait for.
        if (entry->stream.finished() || (!entry->association && entry->stream.failed())) drop(*entry);
    }
}

void StreamTable::settle_trunk(Fan& fan) {
    fan.settle(now_);
    publish(fan.trunk(), false);
    if (!fan.finished()) return;
    drop(fan.trunk());
    fans_.remove_if([&](const Fan& other) { return &other == &fan; });
}

void StreamTable::publish(StreamEntry& entry, bool insistent) {
    const transport::Wakes wakes = entry.stream.publish(insistent);
    if (wakes.reader || wakes.writer)
        effects_.doorbells.push_back({entry.stream.end(), wakes.reader, wakes.writer});
    for (const auto& [ring, memory] : {std::pair(transport::Ring::send, wakes.unused_send_pages),
                                       std::pair(transport::Ring::receive, wakes.unused_receive_pages)}) {
        if (!memory.empty()) effects_.freeings.push_back({entry.stream.end(), {entry.handle, ring, memory}});
    }
    plan_reviews(entry);
    if (!wakes.later) return;
    entry.wake_due_at = now_ + longest_wake_delay;
    late_wakes_.push({entry.wake_due_at, entry.handle});
}

void StreamTable::plan_reviews(StreamEntry& entry) {
    if (entry.stream.starved() && !std::exchange(entry.awaits_loan, true))
        loan_retries_.push({now_ + loan_retry_interval, entry.handle});
    if (entry.awaits_review || !entry.stream.needs_review()) return;
    entry.awaits_review = true;
    reviews_.push({now_ - now_.time_since_epoch() % review_grid + Stream::review_interval, entry.handle});
}

void StreamTable::review_due_streams() {
    int left = most_reviews_per_step;
    for (; left > 0 && !reviews_.empty() && now_ >= reviews_[0].due_at; --left) {
        StreamEntry* entry = find(reviews_.pop().stream);
        if (!entry) continue;
        entry->awaits_review = false;
        read_client(*entry);
        entry->stream.review();
        if (!entry->stream.failed() && entry->stream.orphaned_too_long() && !is_trunk(*entry)) {
            log_loss(*entry, fmt::format("the program died, and the other end has read nothing for {} s",
                                         Stream::orphan_timeout / 1s));
            entry->stream.fail(ipc::StreamError::reset, ipc::StreamError::reset);
        }
        notice(*entry);
    }
    for (; left > 0 && !loan_retries_.empty() && now_ >= loan_retries_[0].due_at; --left) {
        StreamEntry* entry = find(loan_retries_.pop().stream);
        if (!entry) continue;
        entry->awaits_loan = false;
        touch(*entry);
    }
}

void StreamTable::log_loss(const StreamEntry& entry, std::string_view cause) {
    if (!entry.association || entry.stream.undelivered() == 0) return;
    log_loss(fmt::format("undelivered: {} bytes from \"{}\" to {}: {}", entry.stream.undelivered(),
                         entry.application->id.name, entry.association->peer->name, cause));
}

void StreamTable::warn(std::string text, LogBudget& budget) {
    if (!budget.take(now_)) return;
    if (const std::uint64_t left_out = budget.take_left_out())
        text += fmt::format(" (after {} such lines that were left out)", left_out);
    effects_.log.push_back({Severity::warning, std::move(text)});
}

void StreamTable::enqueue(StreamEntry& entry) {
    Association& association = *entry.association;
    const bool fresh = association.recount(entry);
    const bool lost = association.lost.offer(entry);
    const bool news = association.news.offer(entry);
    if (news || lost || fresh) mailboxes_.nudge(*association.peer, news);
}

void StreamTable::drop(StreamEntry& entry) {
    // A client that still holds the stream is told. Our own daemon's stop has its own report.
    if (const std::string_view cause = cause_of_loss(entry.stream.error());
        entry.stream.released() && !cause.empty())
        log_loss(entry, cause);
    if (entry.watched) std::erase(watched_, &entry);
    if (Association* association = entry.association.get()) {
        association->news.remove(entry);
        association->lost.remove(entry);
        association->streams.erase(entry.id);
        if (association->their_branches.erase(entry.id) > 0) mailboxes_.tell_lanes(entry.association);
    }
    if (entry.fan && !is_trunk(entry)) entry.fan->remove_branch(entry);
    fairness_.detach(entry);
    effects_.doorbells.push_back({entry.stream.take_end()});
    entries_.erase(StreamHandle(entry.handle));
}

void StreamTable::notice(StreamEntry& entry) {
    read_client(entry);
    publish(entry, true);
    touch(entry);
    watch(entry);
}

void StreamTable::watch(StreamEntry& entry) {
    entry.changed_at = now_;
    if (std::exchange(entry.watched, true)) return;
    entry.stream.cancel_doorbell();
    watched_.push_back(&entry);
}

bool StreamTable::read_client(StreamEntry& entry) {
    const bool moved = entry.stream.read_client();
    if (entry.stream.live()) {
        // After the positions, so that no byte is seen before its tag.
        const ipc::StreamHeader& header = *entry.stream.memory().header;
        if (entry.hints.read_tags(header.coflows)) touch(entry);
        const ClientHints::Compression added = entry.hints.take_compression(header.compression);
        entry.application->compression.body_bytes += added.body_bytes;
        entry.application->compression.sent_bytes += added.sent_bytes;
    }
    if (!moved) return false;
    entry.changed_at = now_;
    touch(entry);
    return true;
}

bool StreamTable::unwatch(StreamEntry& entry) {
    entry.stream.ask_for_doorbell();
    const bool moved = read_client(entry);
    if (moved) entry.stream.cancel_doorbell();
    entry.watched = moved;
    return !moved;
}

bool StreamTable::poll(Instant now) {
    now_ = std::max(now_, now);
    fairness_.advance(now_);
    while (!late_wakes_.empty() && now >= late_wakes_[0].due_at) {
        StreamEntry* entry = find(late_wakes_.pop().stream);
        if (entry && entry->stream.owes_wake() && now >= entry->wake_due_at) {
            publish(*entry, true);
            touch(*entry);
        }
    }
    review_due_streams();
    const Duration patience = watched_.size() > most_watched_while_idle ? 0ms : watch_time;
    bool moved = false;
    std::erase_if(watched_, [&](StreamEntry* entry) {
        if (!read_client(*entry) && (now - entry->changed_at < patience || unwatch(*entry)))
            return !entry->watched;
        moved = true;
        return false;
    });
    return moved;
}

bool StreamTable::stop_watching() {
    std::erase_if(watched_, [&](StreamEntry* entry) { return unwatch(*entry); });
    return watched_.empty();
}

Instant StreamTable::next_timer() const {
    Instant next = fairness_.next_timer();
    for (const Queue<Timer>* timers : {&late_wakes_, &reviews_, &loan_retries_}) {
        if (!timers->empty()) next = std::min(next, (*timers)[0].due_at);
    }
    return next;
}

std::vector<Undelivered> StreamTable::find_undelivered() {
    for (const auto& [handle, entry] : entries_) read_client(*entry);
    settle(now_);
    std::vector<Undelivered> found;
    for (const auto& [handle, entry] : entries_) {
        const Stream& stream = entry->stream;
        if (!entry->association || !entry->application || stream.failed()) continue;
        const std::string& peer = entry->association->peer->name;
        const std::string& application = entry->application->id.name;
        if (stream.undelivered() > 0 || stream.draining())
            found.push_back({peer, application, false, stream.send_ended(), stream.undelivered()});
        // Within one host, the sending end has listed them.
        if (stream.awaited() > 0 && !entry->association->local)
            found.push_back({peer, application, true, true, stream.awaited()});
    }
    return found;
}

}  // namespace braid::engine
