// The collectives' C API. tests/lab has it between hosts, with ranks that die or freeze.
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <random>
#include <sstream>

#include "tests/threads/ranks.hpp"

namespace braid::group_test {
namespace {

using client_test::random_bytes;
using Floats = std::vector<float>;

/// Their sum depends on the order of adding.
Floats awkward_floats(std::size_t count, int seed) {
    std::minstd_rand random(seed + 1);
    Floats values(count);
    for (float& value : values) value = static_cast<float>(random()) * 1e-9F;
    return values;
}

braid_work* sum_in_place(braid_group* group, Floats& values) {
    return braid_all_reduce(group, values.data(), values.data(), values.size(), BRAID_FLOAT32, BRAID_SUM);
}

}  // namespace

TEST_CASE("an all-reduce gives every rank the same bits, and the same again, by each algorithm") {
    const Ranks ranks(GENERATE(1, 2, 3));
    for (const std::size_t count : {0, 1000, 30'001, 1'700'003}) {
        std::vector<Floats> first;
        first.reserve(ranks.size());
        for (int rank = 0; rank < ranks.size(); ++rank) first.push_back(awkward_floats(count, rank));
        std::vector<Floats> second = first;
        double expected = 0;
        for (const Floats& values : first) expected += count > 0 ? values.back() : 0;

        ranks.all_succeed([&](int rank, braid_group* group) { return sum_in_place(group, first[rank]); });
        ranks.all_succeed([&](int rank, braid_group* group) { return sum_in_place(group, second[rank]); });
        for (int rank = 0; rank < ranks.size(); ++rank)
            CHECK((first[rank] == first[0] && second[rank] == first[0]));
        if (count > 0) CHECK(std::abs(first[0].back() - expected) < 1e-5);
    }
}

TEST_CASE("a rank's own rounding mode does not change its result") {
    std::fesetround(FE_UPWARD);
    const Ranks ranks(2);
    std::fesetround(FE_TONEAREST);
    std::vector<Floats> values{{1.0F}, {1e-10F}};
    ranks.all_succeed([&](int rank, braid_group* group) { return sum_in_place(group, values[rank]); });
    CHECK(values[0] == Floats{1.0F});
}

TEST_CASE("each collective takes its buffers as documented, and many may be open at once") {
    const Ranks ranks(3);
    using Triple = std::array<int, 3>;
    struct Buffers {
        Triple input{};
        Triple gathered{}, all_gathered{}, exchanged{};
        int reduced = -1, reduce_scattered = -1, scattered = -1, broadcast = -1;
    };
    std::array<Buffers, 3> all{};
    std::vector<braid_work*> works;
    for (int rank = 0; rank < 3; ++rank) {
        Buffers& own = all[rank];
        own.input = {10 * rank + 1, 10 * rank + 2, 10 * rank + 3};
        own.broadcast = rank;
        const std::array<const void*, 3> inputs{own.input.data(), &own.input[1], &own.input[2]};
        const auto places = [](Triple& in) { return std::array<void*, 3>{in.data(), &in[1], &in[2]}; };
        const std::array<std::size_t, 3> ones{1, 1, 1};
        const bool root = rank == 1;
        braid_group* group = ranks[rank];
        works.insert(
            works.end(),
            {braid_reduce(group, inputs[0], root ? &own.reduced : nullptr, 1, BRAID_INT32, BRAID_AVERAGE, 1),
             braid_reduce_scatter(group, inputs.data(), &own.reduce_scattered, 1, BRAID_INT32, BRAID_SUM),
             braid_all_gather(group, inputs[0], places(own.all_gathered).data(), 1, BRAID_INT32),
             braid_broadcast(group, &own.broadcast, 1, BRAID_INT32, 1),
             braid_gather(group, inputs[0], root ? places(own.gathered).data() : nullptr, 1, BRAID_INT32, 1),
             braid_scatter(group, root ? inputs.data() : nullptr, &own.scattered, 1, BRAID_INT32, 1),
             braid_all_to_all(group, inputs.data(), ones.data(), places(own.exchanged).data(), ones.data(),
                              BRAID_INT32)});
    }
    for (braid_work* work : works) REQUIRE(finish(work).message.empty());

    CHECK(all[1].reduced == 11);
    CHECK(all[1].gathered == Triple{1, 11, 21});
    for (int rank = 0; rank < 3; ++rank) {
        CHECK(all[rank].reduce_scattered == 33 + 3 * rank);
        CHECK(all[rank].all_gathered == Triple{1, 11, 21});
        CHECK(all[rank].broadcast == 1);
        CHECK(all[rank].scattered == 11 + rank);
        CHECK(all[rank].exchanged == Triple{1 + rank, 11 + rank, 21 + rank});
    }
}

TEST_CASE("an open collective's result is the input of the next, although others start early") {
    const Ranks ranks(GENERATE(2, 3));
    const std::size_t count = GENERATE(as<std::size_t>(), 10, 700'001);
    std::vector<Floats> twice(ranks.size(), Floats(count, 1));
    std::vector<Floats> once(ranks.size(), Floats(count, 2));
    std::vector<braid_work*> works;
    for (int rank = 0; rank < ranks.size(); ++rank) {
        for (Floats* values : {&twice[rank], &twice[rank], &once[rank]})
            works.push_back(sum_in_place(ranks[rank], *values));
    }
    for (braid_work* work : works) REQUIRE(finish(work).message.empty());
    const auto size = static_cast<float>(ranks.size());
    for (int rank = 0; rank < ranks.size(); ++rank)
        CHECK((twice[rank] == Floats(count, size * size) && once[rank] == Floats(count, 2 * size)));
}

TEST_CASE("a barrier ends on no rank before all have called it") {
    const Ranks ranks(3);
    braid_work* first = braid_barrier(ranks[0]);
    braid_work* second = braid_barrier(ranks[1]);
    CHECK((braid_work_wait(first, 50) == -1 && errno == EAGAIN));
    for (braid_work* work : {braid_barrier(ranks[2]), first, second}) CHECK(finish(work).code == 0);
}

TEST_CASE("transfers match by tag and in order, and wait neither for each other nor for a collective") {
    const Ranks ranks(2);
    const std::size_t size = GENERATE(as<std::size_t>(), 0, 100, 32 * 1024 + 1, 9'000'000);
    const auto data = random_bytes(size + 2);
    std::vector<Floats> values(2, Floats(3'000'000));
    braid_work* early = sum_in_place(ranks[0], values[0]);

    std::vector<braid_work*> sends;
    for (const int index : {0, 1, 2})
        sends.push_back(braid_group_send(ranks[0], data.data() + index, size, 1, index / 2));
    for (const int index : {2, 0, 1}) {
        std::vector<std::byte> buffer(size);
        REQUIRE(finish(braid_group_recv(ranks[1], buffer.data(), size, 0, index / 2)).message.empty());
        CHECK((size == 0 || std::memcmp(buffer.data(), &data[index], size) == 0));
    }
    for (braid_work* work : sends) CHECK(finish(work).code == 0);
    for (braid_work* work : {sum_in_place(ranks[1], values[1]), early}) CHECK(finish(work).code == 0);
}

TEST_CASE("a receive from any rank says which sent, and outlasts a rank that left in good order") {
    Ranks ranks(3);
    int received = 0;
    const int sent = 42;
    braid_work* receive = braid_group_recv(ranks[0], &received, sizeof received, BRAID_ANY_RANK, 7);
    ranks.close(1);
    CHECK((braid_work_wait(receive, 100) == -1 && errno == EAGAIN));
    CHECK(finish(braid_group_send(ranks[2], &sent, sizeof sent, 0, 7)).code == 0);
    CHECK(braid_work_wait(receive, -1) == 0);
    CHECK((braid_work_source(receive) == 2 && received == sent));
    braid_work_free(receive);

    ranks.close(2);
    CHECK(finish(braid_group_recv(ranks[0], &received, sizeof received, BRAID_ANY_RANK, 7)).code ==
          ECONNRESET);
}

TEST_CASE("a rank that calls something else is named on every rank, and the group stays broken") {
    const Ranks ranks(4);
    std::vector<Floats> values(4, Floats(500'000));
    float* data = values[2].data();
    const auto odd_call = GENERATE(0, 1, 2, 3, 4);
    const auto begin = [&](int rank, braid_group* group) {
        if (rank != 2) return sum_in_place(group, values[rank]);
        switch (odd_call) {
            case 0: return braid_all_reduce(group, data, data, 499'999, BRAID_FLOAT32, BRAID_SUM);
            case 1: return braid_all_reduce(group, data, data, 500'000, BRAID_INT32, BRAID_SUM);
            case 2: return braid_all_reduce(group, data, data, 500'000, BRAID_FLOAT32, BRAID_MAX);
            case 3: return braid_broadcast(group, data, 1, BRAID_FLOAT32, 2);
            default: return braid_barrier(group);
        }
    };
    check_all(ranks.each(begin), EPROTO, "rank 2 (on here) called");
    check_all(ranks.each(barrier), EPROTO, "all_reduce (sum of 500000 float32)");
}

TEST_CASE("mismatches in which no data would meet are found too") {
    const Ranks ranks(2);
    std::array<int, 2> data{};
    SECTION("each rank takes itself for the root") {
        const auto begin = [&](int rank, braid_group* group) {
            return braid_broadcast(group, &data[rank], 1, BRAID_INT32, rank);
        };
        check_all(ranks.each(begin), EPROTO, "broadcast (1 int32, root 1)");
    }
    SECTION("a rank expects a part that the other does not send") {
        const std::array<void*, 2> buffers{data.data(), data.data()};
        const std::array<std::size_t, 2> none{};
        const std::array<std::size_t, 2> one{1, 0};
        const auto begin = [&](int rank, braid_group* group) {
            const auto& expected = rank == 1 ? one : none;
            return braid_all_to_all(group, buffers.data(), none.data(), buffers.data(), expected.data(),
                                    BRAID_INT32);
        };
        check_all(ranks.each(begin), EPROTO,
                  "rank 1 (on here) called all_to_all (0 int32 to the other, 1 from it)");
    }
    SECTION("a send and its receive differ in size") {
        const auto begin = [&](int rank, braid_group* group) {
            return rank == 0 ? braid_group_send(group, data.data(), 4, 1, 5)
                             : braid_group_recv(group, &data[1], 3, 0, 5);
        };
        check_all(ranks.each(begin), EPROTO, "rank 0 (on here) sent 4 bytes with tag 5");
    }
}

TEST_CASE("a time-out names the rank that did not call, and that rank hears of it too") {
    const Ranks ranks(3);
    braid_group_set_timeout(ranks[0], 200);
    SECTION("a collective") {
        check_all(ranks.each(barrier, 2), ETIMEDOUT,
                  "after 0.2 s on rank 0 (on here): rank 2 (on here) did not call it");
    }
    SECTION("a transfer") {
        check_all({finish(braid_group_recv(ranks[0], nullptr, 0, 2, 9))}, ETIMEDOUT, "waiting for rank 2");
    }
    // A late barrier could still succeed, since the others did call theirs.
    CHECK(finish(braid_group_recv(ranks[2], nullptr, 0, 0, 1)).code == ETIMEDOUT);
}

TEST_CASE("a rank that closes or aborts ends the others' waits, and is named") {
    Ranks ranks(3);
    SECTION("a close before the call") {
        ranks.close(2);
        check_all(ranks.each(barrier, 2), ECONNRESET,
                  "lost rank 2 (on here) in barrier: it has closed the group");
    }
    SECTION("a close before a transfer") {
        braid_work* send = braid_group_send(ranks[0], nullptr, 0, 2, 1);
        ranks.close(2);
        check_all({finish(send)}, ECONNRESET, "lost rank 2 (on here) in a send with tag 1");
    }
    SECTION("a close with an operation open") {
        braid_work* open = braid_group_recv(ranks[2], nullptr, 0, 0, 1);
        ranks.close(2);
        check_all({finish(open)}, ECANCELED, "rank 2 (on here) closed the group with operations open");
        check_all(ranks.each(barrier, 2), ECANCELED, "rank 2");
    }
    SECTION("an abort in the middle of large transfers both ways") {
        std::vector<std::vector<std::byte>> buffers(4, std::vector<std::byte>(30'000'000));
        std::vector<braid_work*> works{braid_barrier(ranks[0])};
        for (const int rank : {1, 2}) {
            works.push_back(braid_group_recv(ranks[rank], buffers[rank - 1].data(), 30'000'000, 3 - rank, 0));
            works.push_back(braid_group_send(ranks[rank], buffers[rank + 1].data(), 30'000'000, 3 - rank, 0));
        }
        braid_work_wait(works.back(), 2);
        braid_group_abort(ranks[2], "out of data");
        check_all({finish(works.front())}, ECANCELED, "rank 2 (on here) aborted the group: out of data");
        for (braid_work* work : std::span(works).subspan(1)) {
            const int code = finish(work).code;
            CHECK((code == 0 || code == ECANCELED));
        }
    }
    SECTION("the daemon stops") {
        braid_work* waiting = braid_barrier(ranks[0]);
        ranks.daemon.reset();
        check_all({finish(waiting)}, ECONNRESET, "rank 0 (on here) lost its daemon");
    }
}

TEST_CASE("a rank may close as soon as its own part is done") {
    Ranks ranks(3);
    std::vector<Floats> values(3, Floats(2'000'000, 1));
    std::vector<braid_work*> works;
    for (const int rank : {0, 1, 2})
        works.push_back(braid_broadcast(ranks[rank], values[rank].data(), 2'000'000, BRAID_FLOAT32, 0));
    for (const int rank : {0, 1, 2}) {
        CHECK(finish(works[rank]).message.empty());
        ranks.close(rank);
    }
}

TEST_CASE("a group that cannot form says why") {
    Ranks ranks;
    ranks.create(3);
    std::vector<std::string> addresses = ranks.addresses();
    CHECK(finish(braid_barrier(ranks[0])).code == ENOTCONN);

    SECTION("a rank never comes") {
        braid_group_set_timeout(ranks[0], 200);
        check_all(ranks.connect(addresses, 1), ETIMEDOUT, "rank 1 (on here), rank 2 (on here) did not join");
        check_all(ranks.connect(addresses, 1), EISCONN, "only once");
    }
    SECTION("a rank has gone") {
        ranks.close(2);
        for (const Outcome& outcome : ranks.connect(addresses, 2)) CHECK(outcome.says("rank 2"));
    }
    SECTION("a rank goes while the others wait") {
        auto closing = std::async(std::launch::async, [&] {
            std::this_thread::sleep_for(std::chrono::milliseconds(300));
            ranks.close(2);
        });
        CHECK(ranks.connect(addresses, 1).front().says("rank 2"));
        closing.get();
    }
    SECTION("an abort") {
        braid_group_abort(ranks[1], nullptr);
        const std::vector<Outcome> outcomes = ranks.connect(addresses, 2);
        check_all({outcomes[0]}, ECONNREFUSED, "cannot reach rank 1");
        check_all({outcomes[1]}, ECANCELED, "aborted");
    }
    SECTION("addresses that are not the ranks'") {
        const auto connect_with = [&](const std::string& second) {
            return ranks.connect({addresses[0], second, addresses[2]}, 1);
        };
        check_all(connect_with("10.0.0.1:29500"), EINVAL, "the address of rank 1");
        check_all(connect_with("braid-group-1 and more"), EPROTO, "rank 1 has another version");
        std::ranges::reverse(addresses);
        check_all(ranks.connect(addresses, 1), EINVAL, "out of order");
    }
}

TEST_CASE("stray streams neither join a group nor keep it from forming") {
    Ranks ranks;
    ranks.create(2);
    std::string word;
    std::uint16_t service = 0;
    std::istringstream(ranks.addresses()[0]) >> word >> word >> service;
    const Stream silent = Stream::connect("here", service, ranks.options);
    Stream noisy = Stream::connect("here", service, ranks.options);
    noisy.send(random_bytes(100));
    Stream from_another_job = Stream::connect("here", service, ranks.options);
    from_another_job.begin_message({.size = 16, .tag = 1});
    from_another_job.send(random_bytes(16));

    check_all(ranks.connect(ranks.addresses()), 0, "");
    ranks.all_succeed(barrier);
}

TEST_CASE("a forked child is refused the group and its works, and does not disturb them") {
    const Ranks ranks(2);
    braid_work* open = braid_barrier(ranks[0]);
    const pid_t child = ::fork();
    if (child == 0) {
        ::alarm(20);
        const bool refused =
            braid_work_wait(open, -1) == -1 && errno == EBADF && braid_barrier(ranks[0]) == nullptr;
        ::_exit(refused && braid_group_close(ranks[0]) == 0 ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    CHECK(status == 0);
    for (braid_work* work : {braid_barrier(ranks[1]), open}) CHECK(finish(work).code == 0);
}

TEST_CASE("wrong arguments are refused by name, and leave the group whole") {
    const Ranks ranks(2);
    braid_group* group = ranks[0];
    float value = 0;
    const auto refused = [](braid_work* work, int code, std::string_view words) {
        check_all({finish(work)}, code, words);
    };
    refused(braid_barrier(nullptr), EBADF, "NULL");
    refused(braid_all_reduce(group, nullptr, &value, 1, BRAID_FLOAT32, BRAID_SUM), EFAULT, "NULL");
    refused(braid_all_reduce(group, &value, &value, SIZE_MAX / 2, BRAID_FLOAT32, BRAID_SUM), EINVAL, "count");
    refused(braid_all_reduce(group, &value, &value, 1, braid_type{}, BRAID_SUM), EINVAL, "braid_type");
    refused(braid_all_reduce(group, &value, &value, 1, BRAID_FLOAT32, braid_op{}), EINVAL, "braid_op");
    refused(braid_all_reduce(group, &value, &value, 1, BRAID_FLOAT32, BRAID_BIT_OR), EINVAL, "integers");
    refused(braid_broadcast(group, &value, 1, BRAID_FLOAT32, 2), EINVAL, "the ranks are 0 to 1");
    refused(braid_all_gather(group, &value, nullptr, 1, BRAID_FLOAT32), EFAULT, "list");
    refused(braid_group_send(group, &value, 4, 0, 0), EINVAL, "other ranks");
    refused(braid_group_send(group, &value, 4, BRAID_ANY_RANK, 0), EINVAL, "other ranks");
    CHECK(braid_group_create(2, 2, &ranks.options) == nullptr);
    ranks.all_succeed(barrier);
}

}  // namespace braid::group_test
