#include "collectives/engine.hpp"

#include <algorithm>

namespace braid::collectives {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds check_every = 100ms;
/// For another rank's thread to answer, or to take our last words.
constexpr auto answer_time = 2s;
constexpr int messages_per_turn = 16;

}  // namespace

Engine::Engine(Mesh mesh) : mesh_(std::move(mesh)) {
    for (auto& [rank, peer] : mesh_.peers) links_.insert(links_.end(), {&peer.ordered, &peer.aside});
}

bool Engine::turn(std::deque<Operation> added, int doorbell) {
    try {
        for (Operation& operation : added) {
            if (auto* send = std::get_if<Send>(&operation)) transfers_.add(std::move(*send));
            if (auto* receive = std::get_if<Receive>(&operation)) transfers_.add(std::move(*receive));
            if (auto* collective = std::get_if<Collective>(&operation)) add(std::move(*collective));
        }
        bool busy = advance_collectives();
        busy |= serve_aside();
        busy |= transfers_.send_data();
        transfers_.check_ranks();
        check_patience();

        const bool idle = collectives_.empty() && transfers_.idle();
        idle ? daemon_watch_.note_progress() : daemon_watch_.note_idle(mesh_.choices.options());
        return wait(doorbell, busy ? 0 : idle ? -1 : static_cast<int>(check_every.count()));
    } catch (const RankLost& lost) {
        require_own_daemon();
        explain(lost);
    } catch (const Stalled& stalled) {
        require_own_daemon();
        explain(stalled);
    }
}

void Engine::add(Collective collective) {
    collective.line_up(mesh_, fans_, collectives_added_++,
                       collectives_.empty() ? nullptr : &collectives_.back());
    collectives_.push_back(std::move(collective));
}

/// True if `doorbell` is readable.
bool Engine::wait(int doorbell, int timeout_ms) {
    links_.resize(2 * mesh_.peers.size());
    fans_.add_links_to(links_);
    return poll_links(links_, doorbell, timeout_ms, fans_.awaited_listener()).other_is_readable;
}

/// Without it, every other rank would look lost.
void Engine::require_own_daemon() const {
    query(mesh_.choices.options());
}

/// True if there is more to do at once.
bool Engine::advance_collectives() {
    if (collectives_.empty()) return false;
    const Progress progress = collectives_.front().advance(mesh_, fans_);
    if (progress != Progress::finished) {
        const bool next_is_busy =
            collectives_.size() > 1 && collectives_[1].start_behind(collectives_[0], mesh_);
        return progress == Progress::more_to_do || next_is_busy;
    }
    collectives_.front().work().succeed();
    collectives_.pop_front();
    return !collectives_.empty();
}

/// Likewise.
bool Engine::serve_aside() {
    bool more = false;
    for (auto& [rank, peer] : mesh_.peers) {
        int messages = 0;
        for (; messages < messages_per_turn; ++messages) {
            const std::optional<Arrival> arrival = peer.aside.peek();
            if (!arrival) break;
            on_aside(rank, *arrival);
            peer.aside.release();
        }
        more = more || messages == messages_per_turn;
        outboxes_[rank].flush(peer.aside);
    }
    return more;
}

void Engine::on_aside(Rank rank, const Arrival& arrival) {
    silent_.erase(rank);
    switch (arrival.topic) {
        case Topic::offer: return transfers_.on_offer(rank, arrival);
        case Topic::accept: return transfers_.on_accept(rank, arrival);
        case Topic::data: return transfers_.on_data(rank, arrival);
        case Topic::ping: return outboxes_[rank].post(Topic::pong);
        case Topic::failure: throw arrival.as_failure();
        default: return;
    }
}

void Engine::check_patience() {
    const auto now = Clock::now();
    if (now < next_check_) return;
    next_check_ = now + check_every;
    if (!collectives_.empty()) collectives_.front().check_patience(mesh_, now);
    transfers_.check_patience(now);
}

/// `serve` says whether it has more to do at once.
void Engine::linger_until(const std::function<bool()>& done, const std::function<bool()>& serve) {
    for (const auto give_up = Clock::now() + answer_time; Clock::now() < give_up;) {
        const bool busy = serve();
        if (done()) return;
        poll_links(std::span(links_).first(2 * mesh_.peers.size()), -1,
                   busy ? 0 : static_cast<int>(check_every.count()));
    }
}

/// A rank that left because of another's fault says so before its stream ends, and that is thrown instead.
void Engine::explain(const RankLost& lost) {
    const Peer& peer = mesh_.peers.at(lost.rank);
    linger_until([&] { return peer.aside.drained(); }, [this] { return serve_aside(); });

    std::string fault = peer.aside.fault().empty() ? peer.ordered.fault() : peer.aside.fault();
    if (fault.empty()) fault = lost.fault;
    throw ipc::Failure(ECONNRESET, "lost " + mesh_.name(lost.rank) + " in " + lost.operation + ": " +
                                       (fault.empty() ? "it has closed the group" : fault));
}

/// In a ring, all wait for their neighbours when one stops. But that one's thread alone fails to answer.
void Engine::explain(const Stalled& stalled) {
    for (const auto& [rank, peer] : mesh_.peers) {
        silent_.insert(rank);
        outboxes_[rank].post(Topic::ping);
    }
    const auto all_accounted_for = [this] {
        std::erase_if(silent_, [this](Rank rank) { return mesh_.peers.at(rank).aside.drained(); });
        return silent_.empty();
    };
    linger_until(all_accounted_for, [this] { return serve_aside(); });

    const std::string frozen = mesh_.names({silent_.begin(), silent_.end()}) + " does not answer";
    throw ipc::Failure(ETIMEDOUT,
                       stalled.what_timed_out + ": " + (silent_.empty() ? stalled.suspicion : frozen));
}

void Engine::leave(const ipc::Failure* failure) {
    if (failure != nullptr) {
        for (const auto& [rank, peer] : mesh_.peers) outboxes_[rank].post(*failure);
    }
    const auto all_sent = [this] {
        bool all = true;
        for (auto& [rank, peer] : mesh_.peers)
            all &= outboxes_[rank].flush(peer.aside) || peer.aside.refused();
        return all;
    };
    // A rank that is leaving too, with its rings as full as ours, needs us to read on.
    const auto discard_arrivals = [this] {
        for (auto& [rank, peer] : mesh_.peers) {
            while (peer.aside.peek()) peer.aside.release();
        }
        return false;
    };
    if (!all_sent()) linger_until(all_sent, discard_arrivals);
}

}  // namespace braid::collectives
