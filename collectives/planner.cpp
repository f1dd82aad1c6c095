#include "collectives/planner.hpp"

#include "collectives/patterns.hpp"

namespace braid::collectives {
namespace {

/// Whether `bytes` to or from every other rank take about as long as one more round trip would.
/// Between two ranks, the direct way moves no more than any other.
bool is_cheap_in_one_hop(std::size_t bytes, int ranks, Pipeline pipeline) {
    return ranks <= 2 || bytes <= pipeline.piece_bytes / (ranks - 1);
}

class Planner {
public:
    Planner(const Request& request, Place place, Pipeline pipeline)
        : request_(request),
          place_(place),
          pipeline_(pipeline),
          element_bytes_(element_bytes(request.call.type)),
          bytes_(request.call.count * element_bytes_),
          root_(request.call.root) {}

    Schedule schedule() && {
        switch (request_.call.kind) {
            case Kind::barrier: break;  // Exchanging the calls is one.
            case Kind::all_reduce: all_reduce(); break;
            case Kind::reduce: reduce(); break;
            case Kind::reduce_scatter: reduce_scatter(); break;
            case Kind::all_gather: all_gather(); break;
            case Kind::broadcast: broadcast(); break;
            case Kind::gather: gather(); break;
            case Kind::scatter: scatter(); break;
            case Kind::all_to_all: all_to_all(); break;
        }
        return std::move(schedule_);
    }

private:
    [[nodiscard]] bool is_cheap_directly(std::size_t bytes) const {
        return is_cheap_in_one_hop(bytes, place_.ranks, pipeline_);
    }
    /// A ring sends no more than the direct way, and only to one rank, which is mostly on the same host.
    /// But it takes a hop for every rank.
    [[nodiscard]] bool is_worth_a_ring(std::size_t chunk_bytes) const {
        return place_.ranks > 2 && chunk_bytes > pipeline_.piece_bytes / 2;
    }

    [[nodiscard]] bool is_root() const { return place_.rank == root_; }
    [[nodiscard]] Rank after(int steps) const { return (place_.rank + place_.ranks + steps) % place_.ranks; }
    [[nodiscard]] const std::byte* input(Rank rank = 0) const { return request_.inputs.at(rank).data(); }
    [[nodiscard]] std::byte* output(Rank rank = 0) const { return request_.outputs.at(rank).data(); }

    /// Each rank begins with its successor, so that they do not all turn to the same one.
    template <class Make>
    std::vector<Step> for_others(Make make) const {
        std::vector<Step> steps;
        for (int distance = 1; distance < place_.ranks; ++distance) steps.push_back(make(after(distance)));
        return steps;
    }
    template <class Make>
    std::vector<Chunk> chunks_by(Make make) const {
        std::vector<Chunk> chunks;
        chunks.reserve(place_.ranks);
        for (Rank rank = 0; rank < place_.ranks; ++rank) chunks.push_back(make(rank));
        return chunks;
    }

    void exchange(const std::vector<Step>& sending, const std::vector<Step>& receiving = {}) {
        add_exchange(schedule_, sending, receiving, pipeline_);
    }

    void pass_chunks(const std::vector<Chunk>& chunks, Laps laps) {
        if (is_worth_a_ring(chunks.front().bytes)) {
            return add_ring(schedule_, chunks, element_bytes_, laps, place_, pipeline_);
        }
        const Chunk& own = chunks[place_.rank];
        if (laps != Laps::spread) {
            exchange(for_others([&](Rank rank) {
                         return Step{chunks[rank].bytes, nobody, chunks[rank].input, nullptr, rank};
                     }),
                     {{.bytes = own.bytes, .from = every_other, .input = own.input, .output = own.output}});
        }
        if (laps != Laps::reduce) {
            const std::byte* result = laps == Laps::spread ? own.input : own.output;
            exchange({{.bytes = own.bytes, .input = result, .output = own.output, .to = every_other}},
                     for_others([&](Rank rank) {
                         return Step{chunks[rank].bytes, rank, nullptr, chunks[rank].output};
                     }));
        }
    }

    void all_reduce() {
        if (is_cheap_directly(bytes_)) {
            return exchange({{.bytes = bytes_, .input = input(), .to = every_other}},
                            {{.bytes = bytes_, .from = every_other, .input = input(), .output = output()}});
        }
        const auto start = [&](Rank rank) {
            return part_start(request_.call.count, place_.ranks, rank) * element_bytes_;
        };
        const auto chunk = [&](Rank rank) {
            return Chunk{start(rank + 1) - start(rank), input() + start(rank), output() + start(rank)};
        };
        pass_chunks(chunks_by(chunk), Laps::reduce_and_spread);
    }

    void reduce_scatter() {
        pass_chunks(chunks_by([&](Rank rank) { return Chunk{bytes_, input(rank), output()}; }), Laps::reduce);
    }

    void all_gather() {
        pass_chunks(chunks_by([&](Rank rank) { return Chunk{bytes_, input(), output(rank)}; }), Laps::spread);
    }

    /// Large tensors flow down a chain of all ranks, as they do in a broadcast.
    void reduce() {
        Step step{.bytes = bytes_, .input = input(), .output = is_root() ? output() : nullptr};
        if (is_cheap_directly(bytes_)) {
            step.from = is_root() ? every_other : nobody;
            step.to = is_root() ? nobody : root_;
        } else {
            step.carried = after(-1 - root_);
            step.from = step.carried > 0 ? after(-1) : nobody;
            step.to = is_root() ? nobody : after(1);
        }
        exchange({step});
    }

    void broadcast() {
        Step step{.bytes = bytes_, .input = is_root() ? output() : nullptr, .output = output()};
        if (is_cheap_directly(bytes_)) {
            step.from = is_root() ? nobody : root_;
            step.to = is_root() ? every_other : nobody;
        } else {
            step.from = is_root() ? nobody : after(-1);
            step.to = after(1) == root_ ? nobody : after(1);
        }
        exchange({step});
    }

    void gather() {
        if (!is_root()) return exchange({{.bytes = bytes_, .input = input(), .to = root_}});
        exchange({{.bytes = bytes_, .input = input(), .output = output(root_)}}, for_others([&](Rank rank) {
                     return Step{.bytes = bytes_, .from = rank, .output = output(rank)};
                 }));
    }

    void scatter() {
        if (!is_root()) return exchange({{.bytes = bytes_, .from = root_, .output = output()}});
        exchange(
            for_others([&](Rank rank) { return Step{.bytes = bytes_, .input = input(rank), .to = rank}; }),
            {{.bytes = bytes_, .input = input(root_), .output = output()}});
    }

    void all_to_all() {
        const auto send = [&](Rank rank) {
            return Step{.bytes = request_.inputs[rank].size(), .input = input(rank), .to = rank};
        };
        const auto receive = [&](Rank rank) {
            return Step{.bytes = request_.outputs[rank].size(), .from = rank, .output = output(rank)};
        };
        std::vector<Step> sending = for_others(send);
        const Rank own = place_.rank;
        sending.push_back({.bytes = request_.inputs[own].size(), .input = input(own), .output = output(own)});
        exchange(sending, for_others(receive));
    }

    const Request& request_;
    Place place_;
    Pipeline pipeline_;
    std::size_t element_bytes_;
    std::size_t bytes_;
    Rank root_;
    Schedule schedule_;
};

}  // namespace

Schedule plan(const Request& request, Place place, Pipeline pipeline) {
    return Planner(request, place, pipeline).schedule();
}

bool is_chained_broadcast(const Call& call, int ranks, Pipeline pipeline) {
    return call.kind == Kind::broadcast &&
           !is_cheap_in_one_hop(call.count * element_bytes(call.type), ranks, pipeline);
}

}  // namespace braid::collectives
