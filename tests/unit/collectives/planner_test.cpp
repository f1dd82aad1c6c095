// Runs every rank's schedule, in random turns, over streams that hold as little as the pipeline allows.
#include "collectives/planner.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>
#include <utility>

#include "tests/catch.hpp"

namespace braid::collectives {
namespace {

using Values = std::vector<std::uint32_t>;

constexpr Pipeline tiny{.piece_bytes = 64, .window = 3};

class Model {
public:
    explicit Model(const std::vector<Request>& requests, Pipeline pipeline = tiny)
        : ranks_(static_cast<int>(requests.size())), pipeline_(pipeline), members_(requests.size()) {
        for (Rank rank = 0; rank < ranks_; ++rank) {
            members_[rank].steps = plan(requests[rank], {rank, ranks_}, pipeline);
            members_[rank].inboxes.resize(requests.size());
        }
    }

    /// False if it deadlocks, leaves a piece unread, or has a step that does not fit its piece.
    bool run(std::mt19937& random) {
        std::vector<Rank> order(members_.size());
        std::iota(order.begin(), order.end(), 0);
        for (bool moved = true; std::exchange(moved, false);) {
            std::ranges::shuffle(order, random);
            for (const Rank rank : order) {
                for (auto turns = 1 + random() % 20; turns > 0 && try_step(rank); --turns) moved = true;
            }
        }
        return std::ranges::all_of(members_, [](const Member& member) {
            return member.done == member.steps.size() &&
                   std::ranges::all_of(member.inboxes, &std::deque<Piece>::empty);
        });
    }

    [[nodiscard]] std::size_t most_bytes_sent() const {
        return std::ranges::max(members_, {}, &Member::sent).sent;
    }
    /// The longest chain of pieces that each had to wait for the one before.
    [[nodiscard]] int hops() const { return std::ranges::max(members_, {}, &Member::hops).hops; }

private:
    struct Piece {
        Values values;
        int ranks_reduced = 1;
        int hops = 0;
    };
    struct Member {
        Schedule steps;
        std::size_t done = 0;
        std::vector<std::deque<Piece>> inboxes;
        std::size_t sent = 0;
        int hops = 0;
    };

    [[nodiscard]] std::vector<Rank> named(Rank who, Rank own) const {
        std::vector<Rank> ranks;
        for (Rank rank = 0; rank < ranks_; ++rank) {
            if (who == rank || (who == every_other && rank != own)) ranks.push_back(rank);
        }
        return ranks;
    }

    bool try_step(Rank rank) {
        Member& member = members_[rank];
        if (member.done == member.steps.size()) return false;
        const Step& step = member.steps[member.done];
        const auto missing = [&](Rank from) {
            if (member.inboxes[from].empty()) return true;
            const Piece& piece = member.inboxes[from].front();
            return piece.values.size() * 4 != step.bytes ||
                   (step.input != nullptr && piece.ranks_reduced != step.carried);
        };
        const auto full = [&](Rank to) { return members_[to].inboxes[rank].size() > pipeline_.window; };
        const std::vector<Rank> sources = named(step.from, rank);
        const std::vector<Rank> targets = named(step.to, rank);
        if (step.bytes > pipeline_.piece_bytes || std::ranges::any_of(sources, missing) ||
            std::ranges::any_of(targets, full)) {
            return false;
        }

        Piece result{Values(step.bytes / 4), step.input != nullptr ? 1 : 0};
        if (step.input != nullptr) std::memcpy(result.values.data(), step.input, step.bytes);
        for (const Rank from : sources) {
            const Piece& piece = member.inboxes[from].front();
            std::ranges::transform(result.values, piece.values, result.values.begin(), std::plus());
            result.ranks_reduced += piece.ranks_reduced;
            member.hops = std::max(member.hops, piece.hops);
            member.inboxes[from].pop_front();
        }
        if (step.output != nullptr) std::memcpy(step.output, result.values.data(), step.bytes);
        result.hops = member.hops + 1;
        for (const Rank to : targets) members_[to].inboxes[rank].push_back(result);
        member.sent += step.bytes * targets.size();
        ++member.done;
        return true;
    }

    int ranks_;
    Pipeline pipeline_;
    std::vector<Member> members_;
};

/// Each rank has an input and an output for every rank.
struct Tensors {
    Tensors(int rank_count, std::size_t element_count, std::mt19937& random)
        : ranks(rank_count),
          count(element_count),
          inputs(ranks, std::vector(ranks, Values(count))),
          outputs(inputs) {
        for (auto& of_rank : inputs) {
            for (Values& input : of_rank) std::ranges::generate(input, std::ref(random));
        }
    }

    /// With as many of its buffers as given.
    std::vector<Request> requests(Kind kind, int input_count, int output_count, Rank root = 0) {
        std::vector<Request> made(ranks, {{kind, BRAID_UINT32, BRAID_SUM, root, count}});
        for (Rank rank = 0; rank < ranks; ++rank) {
            for (int index = 0; index < input_count; ++index) {
                made[rank].inputs.push_back(std::as_bytes(std::span(inputs[rank][index])));
            }
            for (int index = 0; index < output_count; ++index) {
                made[rank].outputs.push_back(std::as_writable_bytes(std::span(outputs[rank][index])));
            }
        }
        return made;
    }

    [[nodiscard]] Values sum(int index) const {
        Values total(count);
        for (const auto& of_rank : inputs)
            std::ranges::transform(total, of_rank[index], total.begin(), std::plus());
        return total;
    }

    template <class Predicate>
    [[nodiscard]] bool for_all_pairs(Predicate holds) const {
        for (int pair = 0; pair < ranks * ranks; ++pair) {
            if (!holds(pair / ranks, pair % ranks)) return false;
        }
        return true;
    }

    int ranks;
    std::size_t count;
    std::vector<std::vector<Values>> inputs;
    std::vector<std::vector<Values>> outputs;
};

}  // namespace

TEST_CASE("every collective's schedules fit together and give its result, for any number of ranks") {
    const int ranks = GENERATE(1, 2, 3, 4, 5, 7, 12);
    const std::size_t count = GENERATE(as<std::size_t>(), 0, 1, 2, 8, 9, 17, 49, 50, 203, 611);
    CAPTURE(ranks, count);
    std::mt19937 random(count * 100 + ranks);
    const Rank root = static_cast<Rank>(random() % ranks);
    Tensors tensors(ranks, count, random);
    auto& in = tensors.inputs;
    auto& out = tensors.outputs;
    const auto run = [&](const std::vector<Request>& requests) { REQUIRE(Model(requests).run(random)); };

    const Values total = tensors.sum(0);
    run(tensors.requests(Kind::reduce, 1, 1, root));
    CHECK((out[root][0] == total));
    run(tensors.requests(Kind::all_reduce, 1, 1));
    CHECK(tensors.for_all_pairs([&](Rank rank, Rank) { return out[rank][0] == total; }));
    run(tensors.requests(Kind::scatter, ranks, 1, root));
    CHECK(tensors.for_all_pairs([&](Rank rank, Rank) { return out[rank][0] == in[root][rank]; }));
    run(tensors.requests(Kind::broadcast, 0, 1, root));
    CHECK(tensors.for_all_pairs([&](Rank rank, Rank) { return out[rank][0] == in[root][root]; }));
    run(tensors.requests(Kind::reduce_scatter, ranks, 1));
    for (Rank rank = 0; rank < ranks; ++rank) CHECK((out[rank][0] == tensors.sum(rank)));
    run(tensors.requests(Kind::gather, 1, ranks, root));
    CHECK(tensors.for_all_pairs([&](Rank, Rank from) { return out[root][from] == in[from][0]; }));
    run(tensors.requests(Kind::all_to_all, ranks, ranks));
    CHECK(tensors.for_all_pairs([&](Rank rank, Rank from) { return out[rank][from] == in[from][rank]; }));
    run(tensors.requests(Kind::all_gather, 1, ranks));
    CHECK(tensors.for_all_pairs([&](Rank rank, Rank from) { return out[rank][from] == in[from][0]; }));
}

TEST_CASE("a reduction may be written over any of its inputs") {
    const int ranks = GENERATE(2, 3, 5);
    const std::size_t count = GENERATE(as<std::size_t>(), 3, 8, 30, 500);
    const Kind kind = GENERATE(Kind::all_reduce, Kind::reduce_scatter);
    std::mt19937 random(count);
    Tensors tensors(ranks, count, random);
    const Tensors before = tensors;
    const bool scatters = kind == Kind::reduce_scatter;

    std::vector<Request> requests = tensors.requests(kind, scatters ? ranks : 1, 0);
    for (Rank rank = 0; rank < ranks; ++rank) {
        requests[rank].outputs = {std::as_writable_bytes(std::span(tensors.inputs[rank][0]))};
    }
    REQUIRE(Model(requests).run(random));
    for (Rank rank = 0; rank < ranks; ++rank)
        CHECK((tensors.inputs[rank][0] == before.sum(scatters ? rank : 0)));
}

TEST_CASE("an all-to-all of very uneven parts does not deadlock") {
    std::mt19937 random(5);
    for (int round = 0; round < 30; ++round) {
        const int ranks = 2 + round % 4;
        Tensors tensors(ranks, 0, random);
        for (int pair = 0; pair < ranks * ranks; ++pair) {
            const std::size_t count = random() % 3 == 0 ? 0 : random() % 400;
            tensors.inputs[pair / ranks][pair % ranks].assign(count, pair);
            tensors.outputs[pair % ranks][pair / ranks].resize(count);
        }
        REQUIRE(Model(tensors.requests(Kind::all_to_all, ranks, ranks)).run(random));
        CHECK(tensors.for_all_pairs(
            [&](Rank rank, Rank from) { return tensors.outputs[rank][from] == tensors.inputs[from][rank]; }));
    }
}

TEST_CASE("a large all-reduce sends the least there is to send, and a small one takes one or two hops") {
    const int ranks = GENERATE(2, 3, 8);
    const Pipeline real = Pipeline::within(4 * 1024 * 1024);
    std::mt19937 random(1);
    const auto model_of = [&](Kind kind, std::size_t count, Pipeline pipeline) {
        Tensors tensors(ranks, count, random);
        Model model(tensors.requests(kind, 1, 1), pipeline);
        REQUIRE(model.run(random));
        return std::pair(model.most_bytes_sent(), model.hops());
    };
    CHECK(model_of(Kind::all_reduce, 2400, tiny).first == 2 * 9600U * (ranks - 1) / ranks);
    CHECK(model_of(Kind::broadcast, 2400, tiny).first == 9600);
    CHECK(model_of(Kind::all_reduce, 1024, real).second == 1);
    CHECK(model_of(Kind::all_reduce, 20'000, real).second <= 2);
}

}  // namespace braid::collectives
