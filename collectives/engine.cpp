#include "collectives/engine.hpp"

#include <algorithm>

namespace braid::collectives {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds check_every = 100ms;
/// For another rank's thread to answer, or to take our last words.
constexpr auto answer_time = 2s;
constexpr int messages_per_turn = 16;
constexpr std::size_t most_failure_bytes = 4096;

}  // namespace

Engine::Engine(Mesh mesh) : mesh_(std::move(mesh)) {
    for (auto& [rank, peer] : mesh_.peers) links_.insert(links_.end(), {&peer.ordered, &peer.aside});
}

bool Engine::turn(std::deque<Operation> added, int doorbell) {
    try {
        for (Operation& operation : added) {
            if (auto* send = std::get_if<Send>(&operation)) transfers_.add(std::move(*send));
            if (auto* receive = std::get_if<Receive>(&operation)) transfers_.add(std::move(*receive));
            if (auto* collective = std::get_if<Collective>(&operation))
                collectives_.push_back(std::move(*collective));
        }
        bool busy = advance_collectives();
        busy |= serve_aside();
        busy |= transfers_.send_data();
        transfers_.check_ranks();
        check_patience();

        const bool idle = collectives_.empty() && transfers_.idle();
        idle ? daemon_watch_.note_progress() : daemon_watch_.note_idle(mesh_.daemon.options());
        return poll_links(links_, doorbell, busy ? 0 : idle ? -1 : static_cast<int>(check_every.count()));
    } catch (const RankLost& lost) {
        require_own_daemon();
        explain(lost);
    } catch (const Stalled& stalled) {
        require_own_daemon();
        explain(stalled);
    }
}

/// Without it, every other rank would look lost.
void Engine::require_own_daemon() const {
    query(mesh_.daemon.options());
}

/// True if there is more to do at once.
bool Engine::advance_collectives() {
    if (collectives_.empty()) return false;
    const Progress progress = collectives_.front().advance(mesh_);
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
        case Topic::failure: {
            const auto code = arrival.as<std::int32_t>();
            const std::span text = arrival.body.subspan(sizeof code);
            throw ipc::Failure(code, {reinterpret_cast<const char*>(text.data()), text.size()});
        }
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
        poll_links(links_, -1, busy ? 0 : static_cast<int>(check_every.count()));
    }
}

/// A rank that left because of another's fault says so before its stream ends, and that is thrown instead.
void Engine::explain(const RankLost& lost) {
    const Peer& peer = mesh_.peers.at(lost.rank);
    linger_until([&] { return peer.aside.drained(); }, [this] { return serve_aside(); });

    const std::string& fault = peer.aside.fault().empty() ? peer.ordered.fault() : peer.aside.fault();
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
        const std::int32_t code = failure->code();
        const std::string_view text = std::string_view(failure->what()).substr(0, most_failure_bytes);
        for (const auto& [rank, peer] : mesh_.peers) {
            outboxes_[rank].post(Topic::failure, bytes_of(code), std::as_bytes(std::span(text)));
        }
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
