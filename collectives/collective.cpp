#include "collectives/collective.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "collectives/reduce.hpp"

namespace braid::collectives {
namespace {

/// Then the group's other streams get a turn.
constexpr int steps_per_turn = 16;

/// The peers that a step's `from` or `to` stands for.
auto peers_named(Mesh& mesh, Rank rank) {
    if (rank == every_other) return std::ranges::subrange(mesh.peers.begin(), mesh.peers.end());
    const auto [first, last] = mesh.peers.equal_range(rank);
    return std::ranges::subrange(first, last);
}

}  // namespace

Collective::Collective(Request request, Place place, Pipeline pipeline, Patience patience,
                       std::shared_ptr<Work> work)
    : request_(std::move(request)),
      schedule_(plan(request_, place, pipeline)),
      coflow_(schedule_, place),
      patience_(patience),
      work_(std::move(work)),
      sending_steps_(schedule_.size()) {
    for (Rank rank = 0; rank < place.ranks; ++rank) {
        if (rank != place.rank) untold_.insert(rank);
    }
    unheard_ = untold_;
    while (sending_steps_ > 0 && schedule_[sending_steps_ - 1].to == nobody) --sending_steps_;
}

void Collective::line_up(const Mesh& mesh, Fans& fans, std::uint64_t number, const Collective* before) {
    coflow_.identify(mesh.addresses.front().token, number);
    if (before != nullptr) coflow_.follow(before->coflow_, ring_bytes_for(mesh.place.ranks));
    const Call& call = request_.call;
    if (is_chained_broadcast(call, mesh.place.ranks, mesh.pipeline) && fans.admit(call.root))
        way_ = Way::undecided;
}

Call Collective::call_for(Rank rank) const {
    Call call = request_.call;
    if (call.kind != Kind::all_to_all) return call;
    call.count = request_.inputs[rank].size() / element_bytes(call.type);
    call.count_back = request_.outputs[rank].size() / element_bytes(call.type);
    return call;
}

std::string Collective::title() const {
    return request_.call.kind == Kind::all_to_all ? "all_to_all" : describe(request_.call);
}

Progress Collective::advance(Mesh& mesh, Fans& fans) {
    if (!std::exchange(begun_, true)) patience_.renew();
    const bool is_root = mesh.place.rank == request_.call.root;
    if (is_root && way_ == Way::undecided) way_ = fans.choose();
    if (!is_root || way_ != Way::undecided) tell_call(mesh);
    std::erase_if(unheard_, [&](Rank rank) { return hear_call(mesh, rank); });
    if (!find_way(fans)) return Progress::waiting;

    int steps = 0;
    while (steps < steps_per_turn && next_step_ < schedule_.size() && try_step(mesh, schedule_[next_step_])) {
        ++next_step_;
        ++steps;
    }
    if (steps > 0) patience_.renew();
    if (next_step_ == schedule_.size() && untold_.empty() && unheard_.empty()) return Progress::finished;
    return steps == steps_per_turn ? Progress::more_to_do : Progress::waiting;
}

bool Collective::start_behind(const Collective& before, Mesh& mesh) {
    if (!before.has_sent_all() || way_ == Way::undecided) return false;
    try {
        for (int steps = 0; steps < steps_per_turn; ++steps, ++next_step_) {
            if (next_step_ == schedule_.size() || !before.is_independent_of(schedule_[next_step_]))
                return false;
            tell_call(mesh);
            if (!try_step(mesh, schedule_[next_step_])) return false;
        }
        return true;
    } catch (const RankLost&) {
        return false;  // It will be found again, and `before` may yet succeed.
    }
}

/// Whether a later collective's step only sends, and nothing that this one writes.
bool Collective::is_independent_of(const Step& step) const {
    const std::less<const std::byte*> before;
    const auto overlaps = [&](std::span<std::byte> output) {
        return before(step.input, output.data() + output.size()) &&
               before(output.data(), step.input + step.bytes);
    };
    return step.from == nobody && step.output == nullptr && std::ranges::none_of(request_.outputs, overlaps);
}

void Collective::tell_call(Mesh& mesh) {
    const Topic topic =
        way_ == Way::fan && mesh.place.rank == request_.call.root ? Topic::call_by_fan : Topic::call;
    std::erase_if(untold_, [&](Rank rank) {
        const Call call = call_for(rank);
        Link& link = mesh.peers.at(rank).ordered;
        return link.try_send(topic, bytes_of(call)) || wait_for(rank, link.refused());
    });
}

bool Collective::hear_call(Mesh& mesh, Rank rank) {
    Link& link = mesh.peers.at(rank).ordered;
    const std::optional<Arrival> arrival = link.peek();
    if (!arrival) return wait_for(rank, link.drained());

    Call expected = call_for(rank);
    if (expected.kind == Kind::all_to_all) std::swap(expected.count, expected.count_back);
    const bool by_fan = arrival->topic == Topic::call_by_fan;
    const Call called = arrival->topic == Topic::call || by_fan ? arrival->as<Call>() : Call{};
    if (called != expected) {
        throw ipc::Failure(EPROTO, "the ranks' calls differ: " + mesh.name(rank) + " called " +
                                       describe(called) + " where " + mesh.own_name() + " called " +
                                       describe(call_for(rank)));
    }
    link.release();
    if (way_ == Way::undecided && rank == called.root) follow_root(by_fan ? Way::fan : Way::mesh);
    return true;
}

void Collective::follow_root(Way way) {
    way_ = way;
    if (way != Way::fan) return;
    for (Step& step : schedule_) {
        step.from = request_.call.root;
        step.to = nobody;
    }
    sending_steps_ = 0;
}

/// False while the steps have to wait for it.
bool Collective::find_way(Fans& fans) {
    if (way_ == Way::mesh || next_step_ == schedule_.size()) return true;
    if (way_ == Way::fan) fan_ = fans.link_of(request_.call.root, title());
    return fan_ != nullptr || wait_for(request_.call.root, false);
}

bool Collective::try_step(Mesh& mesh, const Step& step) {
    if (!find_operands(mesh, step) || !find_results(mesh, step)) return false;

    const std::byte* result = operands_.front();
    if (operands_.size() > 1) {
        const Reduction reduction{.type = static_cast<braid_type>(request_.call.type),
                                  .op = static_cast<braid_op>(request_.call.op),
                                  .ranks = mesh.place.ranks,
                                  .carried = step.carried};
        reduce(reduction, operands_, {results_.front(), step.bytes});
        result = results_.front();
    }
    for (std::byte* place : results_) {
        if (place != result) std::memmove(place, result, step.bytes);
    }

    for (auto& [rank, peer] : peers_named(mesh, step.to)) {
        pieces_link(peer).commit();
        if (pieces_link(peer).refused()) wait_for(rank, true);
    }
    for (auto& [rank, peer] : peers_named(mesh, step.from)) pieces_link(peer).release();
    return true;
}

bool Collective::find_operands(Mesh& mesh, const Step& step) {
    operands_.clear();
    for (auto& [rank, peer] : peers_named(mesh, step.from)) {
        if (unheard_.contains(rank)) return false;
        const std::optional<Arrival> arrival = pieces_link(peer).peek();
        if (!arrival) return wait_for(rank, pieces_link(peer).drained());
        if (arrival->topic != Topic::piece || arrival->body.size() != step.bytes) {
            throw ipc::Failure(EPROTO, mesh.name(rank) + " sent a piece that does not fit " + title());
        }
        operands_.push_back(arrival->body.data());
    }
    if (step.input != nullptr) {
        operands_.insert(step.from == every_other ? operands_.begin() + mesh.place.rank : operands_.end(),
                         step.input);
    }
    return true;
}

bool Collective::find_results(Mesh& mesh, const Step& step) {
    results_.clear();
    if (step.output != nullptr) results_.push_back(step.output);
    for (auto& [rank, peer] : peers_named(mesh, step.to)) {
        if (untold_.contains(rank)) return false;
        Link& link = pieces_link(peer);
        if (const std::size_t bytes = fan_ == nullptr ? coflow_.take_size(rank) : 0; bytes > 0) {
            link.set_coflow(coflow_.id(), bytes);
        }
        const auto space = link.reserve(Topic::piece, step.bytes);
        if (!space) return wait_for(rank, link.refused());
        results_.push_back(space->data());
    }
    return true;
}

/// Always false, as what the caller wanted is not there.
bool Collective::wait_for(Rank rank, bool in_vain) {
    if (in_vain) throw RankLost(rank, title(), fan_ != nullptr ? fan_->fault() : "");
    awaited_ = rank;
    return false;
}

void Collective::check_patience(const Mesh& mesh, Clock::time_point now) const {
    if (!begun_ || !patience_.has_run_out(now)) return;
    throw Stalled(title() + " timed out after " + patience_.to_string() + " on " + mesh.own_name(),
                  unheard_.empty() ? "it was waiting for " + mesh.name(awaited_)
                                   : mesh.names({unheard_.begin(), unheard_.end()}) + " did not call it");
}

}  // namespace braid::collectives
