// Collectives that run on the thread that calls them.
#include <cfenv>
#include <random>

#include "tests/threads/ranks_on_hosts.hpp"

namespace braid::group_test {
namespace {

using namespace std::chrono_literals;

void make_synchronous(const Ranks& ranks) {
    for (int rank = 0; rank < ranks.size(); ++rank) REQUIRE(braid_group_set_synchronous(ranks[rank], 1) == 0);
}

/// Runs `program` as every rank, each on a thread of its own.
template <class Program>
auto side_by_side(const Ranks& ranks, const Program& program) {
    using Result = decltype(program(0, nullptr));
    std::vector<std::future<Result>> running;
    running.reserve(ranks.size());
    for (int rank = 0; rank < ranks.size(); ++rank)
        running.push_back(std::async(std::launch::async, program, rank, ranks[rank]));
    std::vector<Result> results;
    results.reserve(running.size());
    for (auto& result : running) results.push_back(result.get());
    return results;
}

/// Each sum is the next one's input, so the result shows their order. Some are large, some are left open,
/// some find a rank late, and some have a transfer beside them. Returns the first fault.
std::string mixed_program(int rank, braid_group* group, int ranks, int rounds) {
    std::minstd_rand shared(7);
    std::minstd_rand own(rank + 1);
    std::vector<std::uint32_t> values(50'000, rank + 1);
    std::uint32_t expected = ranks * (ranks + 1) / 2;
    std::vector<braid_work*> open;
    for (int round = 0; round < rounds; ++round, expected *= ranks) {
        const std::size_t count = shared() % 16 == 0 ? values.size() : 1 + shared() % 100;
        int received = -1;
        const bool transfers = shared() % 8 == 0;
        if (transfers) {
            open.push_back(braid_group_send(group, &round, sizeof round, (rank + 1) % ranks, 0));
            open.push_back(braid_group_recv(group, &received, sizeof received, BRAID_ANY_RANK, 0));
        }
        if (own() % 32 == 0) std::this_thread::sleep_for(3ms);
        braid_group_set_synchronous(group, own() % 4 != 0 ? 1 : 0);
        open.push_back(braid_all_reduce(group, values.data(), values.data(), count, BRAID_UINT32, BRAID_SUM));
        if (own() % 4 == 0 && !transfers && round + 1 < rounds) continue;

        std::string fault;
        for (braid_work* work : std::exchange(open, {})) fault += finish(work).message;
        if (!fault.empty()) return fault;
        if (values[0] != expected || (transfers && received != round))
            return "a wrong result in round " + std::to_string(round);
    }
    return "";
}

}  // namespace

TEST_CASE("a synchronous group's small collectives end within their calls") {
    const Ranks ranks(1);
    make_synchronous(ranks);
    const auto many_end_at_once = [&] {
        for (int call = 0; call < 1000; ++call) {
            braid_work* work = braid_barrier(ranks[0]);
            const bool ended = braid_work_wait(work, 0) == 0;
            if (!finish(work).message.empty() || !ended) return false;
        }
        return true;
    };
    // The group's thread may be awake at first.
    CHECK(client_test::eventually(many_end_at_once));
}

TEST_CASE("synchronous collectives keep their order among open ones, large ones and transfers") {
    // A power of two would soon wrap every sum round to zero.
    const Ranks ranks(3);
    const auto program = [](int rank, braid_group* group) { return mixed_program(rank, group, 3, 1500); };
    CHECK(side_by_side(ranks, program) == std::vector<std::string>(3));
}

TEST_CASE("synchronous collectives pass through a relay, which may close as soon as its part is done") {
    // The first and the last are too far apart for their daemons.
    Cluster hosts(6, Cluster::Wiring::line);
    const Ranks ranks(on_hosts(hosts, {0, 2, 5}));
    const auto program = [](int rank, braid_group* group) { return mixed_program(rank, group, 3, 200); };
    REQUIRE(side_by_side(ranks, program) == std::vector<std::string>(3));

    Ranks fresh(on_hosts(hosts, {0, 2, 5}));
    make_synchronous(fresh);
    const auto began = std::chrono::steady_clock::now();
    const auto last_barriers = [&](int rank, braid_group* group) {
        Outcome outcome;
        for (int round = 0; round < 20 && outcome.code == 0; ++round) outcome = finish(braid_barrier(group));
        if (rank == 1) fresh.close(1);
        return outcome;
    };
    check_all(side_by_side(fresh, last_barriers), 0, "");
    INFO("a relay that is not released waits for 30 s");
    CHECK(std::chrono::steady_clock::now() - began < 25s);
}

TEST_CASE("a synchronous collective neither uses nor changes its caller's rounding mode") {
    const Ranks ranks(2);
    make_synchronous(ranks);
    const auto count_faults = [](int rank, braid_group* group) {
        std::fesetround(FE_UPWARD);
        int faults = 0;
        for (int round = 0; round < 200; ++round) {
            float value = rank == 0 ? 1.0F : 1e-10F;
            const Outcome outcome =
                finish(braid_all_reduce(group, &value, &value, 1, BRAID_FLOAT32, BRAID_SUM));
            if (outcome.code != 0 || value != 1.0F || std::fegetround() != FE_UPWARD) ++faults;
        }
        return faults;
    };
    CHECK(side_by_side(ranks, count_faults) == std::vector{0, 0});
}

TEST_CASE("a synchronous collective fails as any other, and the group stays broken") {
    Ranks ranks(2);
    make_synchronous(ranks);
    ranks.all_succeed(barrier);
    // Lets both groups' threads go to sleep, or else they would meet the fault themselves.
    std::this_thread::sleep_for(20ms);
    SECTION("when the calls differ") {
        float value = 0;
        const auto begin = [&](int rank, braid_group* group) {
            return rank == 0 ? braid_barrier(group) : braid_broadcast(group, &value, 1, BRAID_FLOAT32, 1);
        };
        check_all(ranks.each(begin), EPROTO, "the ranks' calls differ");
        check_all(ranks.each(barrier), EPROTO, "the ranks' calls differ");
    }
    SECTION("when a rank has gone") {
        ranks.close(1);
        std::this_thread::sleep_for(20ms);
        for (int call = 0; call < 2; ++call) check_all(ranks.each(barrier, 1), ECONNRESET, "lost rank 1");
    }
    SECTION("when a rank does not call") {
        REQUIRE(braid_group_set_timeout(ranks[0], 100) == 0);
        check_all(ranks.each(barrier, 1), ETIMEDOUT, "rank 1 (on here) did not call it");
    }
}

}  // namespace braid::group_test
