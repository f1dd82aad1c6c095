// Groups under each plan, and on hosts that do not all reach each other.
#include <cmath>
#include <numeric>

#include "tests/threads/ranks_on_hosts.hpp"

namespace braid::group_test {
namespace {

using client_test::random_bytes;

constexpr std::size_t large_count = 300'001;

bool has_words(const std::string& text, std::string_view words) {
    return text.find(words) != std::string::npos;
}

/// Each rank sends `bytes` to each other.
void check_all_to_all(const Ranks& ranks, std::size_t bytes) {
    const std::size_t size = ranks.size();
    const std::vector<std::byte> data = random_bytes(bytes + size * size);
    std::vector<std::vector<std::byte>> received(size * size, std::vector<std::byte>(bytes));
    ranks.all_succeed([&](int rank, braid_group* group) {
        std::vector<const void*> inputs;
        std::vector<void*> outputs;
        for (std::size_t other = 0; other < size; ++other) {
            inputs.push_back(&data[rank * size + other]);
            outputs.push_back(received[other * size + rank].data());
        }
        const std::vector counts(size, bytes);
        return braid_all_to_all(group, inputs.data(), counts.data(), outputs.data(), counts.data(),
                                BRAID_UINT8);
    });
    for (std::size_t pair = 0; pair < received.size(); ++pair) {
        CHECK(std::ranges::equal(received[pair], std::span(data).subspan(pair, bytes)));
    }
}

TEST_CASE("sums are exact under every plan, with unequal ranks on each host") {
    Cluster hosts(3);
    const auto [plan, shown] =
        GENERATE(std::pair("auto", "hierarchical:0"), std::pair("adaptive", ""),
                 std::pair("direct", "direct"), std::pair("ring", "ring, in the order host1 host2 host3"),
                 std::pair("hierarchical:30", "hierarchical:30"), std::pair("pieces", "pieces"));
    const Ranks ranks(on_hosts(hosts, {0, 1, 0, 2, 1}), plan);
    for (const std::size_t count : {std::size_t{3}, large_count}) check_sum(ranks, count);
    CHECK(has_words(plan_of(ranks), std::string("plan: ") + shown));
}

TEST_CASE("a measurement gives every rank the same rates, and changes no default plan") {
    Cluster hosts(3);
    const Ranks ranks(on_hosts(hosts, {0, 0, 1, 2}), "ring");
    std::vector<std::array<double, 16>> rates(4);
    ranks.all_succeed(
        [&](int rank, braid_group* group) { return braid_group_measure(group, rates[rank].data()); });
    CHECK(std::ranges::count(rates, rates.front()) == 4);
    for (int pair = 0; pair < 16; ++pair) {
        CHECK(rates[0][pair] > 0);
        CHECK(rates[0][pair] == rates[0][pair % 4 * 4 + pair / 4]);
        CHECK(std::isinf(rates[0][pair]) == (pair % 5 == 0));
    }
    CHECK(hosts[2].status_of(job).rx_bytes > 8 * 64 * 1024);
    CHECK(has_words(plan_of(ranks), "host1 host2 host3"));
    check_sum(ranks, large_count);
}

TEST_CASE("ranks whose plans are set differently, too late or wrongly are told so") {
    Ranks ranks;
    ranks.create(2);
    CHECK(braid_group_set_plan(ranks[0], "tree", nullptr) == -1);
    check_all({Outcome::of_failure()}, EINVAL, "BRAID_PLAN is \"tree\"");
    CHECK(has_words(plan_of(ranks), "not connected"));

    REQUIRE(braid_group_set_plan(ranks[0], "ring", nullptr) == 0);
    check_all(ranks.connect(ranks.addresses()), EINVAL, "has BRAID_PLAN=ring");
    CHECK((braid_group_set_plan(ranks[0], "ring", nullptr) == -1 && errno == EISCONN));
}

TEST_CASE("ranks relay where daemons cannot, and a failure is blamed on the right one") {
    // Only the two ends are no peers. One cluster serves all of these, since new daemons are given five
    // seconds to find each other.
    Cluster hosts(6, Cluster::Wiring::line);
    const std::vector<Options> all = on_hosts(hosts, {0, 1, 2, 3, 4, 5});
    const auto data = random_bytes(100'000);
    std::vector<std::byte> received(data.size());
    const auto send = [&](const Ranks& ranks, int from, int to) {
        return braid_group_send(ranks[from], data.data(), data.size(), to, 0);
    };
    {
        INFO("everything works, under the default plan and under those that need relays");
        for (const char* plan : {"auto", "adaptive", "pieces", "direct"}) {
            const Ranks ranks(on_hosts(hosts, {0, 3, 1, 2, 4, 5, 3}), plan);
            for (const std::size_t count : {std::size_t{5}, large_count}) check_sum(ranks, count);
        }
        const Ranks line(on_hosts(hosts, {0, 2, 5}));
        check_all_to_all(line, 20'000'000);
    }
    {
        INFO("hosts that only daemons relay between form a group, and the plan keeps to the cables");
        check_sum(Ranks(on_hosts(hosts, {0, 4})), large_count);
        const Ranks neighbours(on_hosts(hosts, {0, 1, 2}), "auto");
        const auto relayed = [&] {
            const std::vector<engine::PortStatus> ports = hosts[1].engine().status().ports;
            return ports.at(0).counters.relayed_bytes + ports.at(1).counters.relayed_bytes;
        };
        const Bytes before = relayed();
        check_sum(neighbours, large_count);
        CHECK(relayed() - before < large_count / 4);
        check_all_to_all(neighbours, 1'000'000);
        CHECK(relayed() - before > 1'000'000);
    }
    {
        INFO("a rank that closes goes on relaying until the others have finished its collectives");
        Ranks ranks(all);
        std::vector<braid_work*> works(6);
        for (int rank = 0; rank < 6; ++rank) works[rank] = braid_barrier(ranks[rank]);
        for (const int rank : {1, 3, 2, 4}) {
            CHECK(finish(works[rank]).message.empty());
            ranks.close(rank);
        }
        check_all({finish(works[0]), finish(works[5])}, 0, "");
        check_all({finish(send(ranks, 0, 5))}, ECONNRESET,
                  "it has closed the group; it was the way to rank 5");
    }
    {
        INFO("and for ranks that use it for transfers, until they close too");
        Ranks ranks(on_hosts(hosts, {0, 2, 5}));
        const auto transfer = [&] {
            braid_work* sending = send(ranks, 0, 2);
            check_all(
                {finish(braid_group_recv(ranks[2], received.data(), received.size(), 0, 0)), finish(sending)},
                0, "");
        };
        transfer();
        auto closing = std::async(std::launch::async, [&] { ranks.close(1); });
        CHECK(closing.wait_for(std::chrono::milliseconds(200)) == std::future_status::timeout);
        transfer();
        CHECK((received == data));
        ranks.close(0);
        closing.get();
    }
    {
        INFO("a rank that has gone before the group forms is named by those that are not its neighbours");
        Ranks ranks;
        ranks.create(on_hosts(hosts, {0, 2, 5}));
        const std::vector<std::string> addresses = ranks.addresses();
        ranks.close(2);
        const std::array texts{addresses[0].c_str(), addresses[1].c_str(), addresses[2].c_str()};
        auto first = std::async(std::launch::async, [&] { return ranks.connect(addresses, 1); });
        REQUIRE(client_test::eventually(
            [&] { return hosts[0].status_of(job).streams == 1 && hosts[2].status_of(job).streams == 1; }));
        CHECK(braid_group_connect(ranks[1], texts.data()) == -1);
        check_all(first.get(), ECONNREFUSED, "cannot reach rank 2");
    }
    {
        INFO("a mismatch or an abort reaches ranks that are hops away");
        const Ranks first(all);
        Summands summands(6, 10);
        check_all(first.each([&](int rank, braid_group* group) {
            return rank == 3 ? summands.sum_in_place(rank, group) : braid_barrier(group);
        }),
                  EPROTO, "rank 3 (on host4) called all_reduce");
        const Ranks second(all);
        braid_group_abort(second[5], "no data");
        check_all(second.each(barrier, 5), ECANCELED, "rank 5 (on host6) aborted the group: no data");
    }
    {
        INFO("ranks whose hosts are not connected among themselves cannot form a group");
        Ranks apart;
        apart.create(on_hosts(hosts, {0, 5}));
        check_all(apart.connect(apart.addresses()), EHOSTUNREACH,
                  "nor do the group's other hosts lead there");
    }
    const Ranks ranks(all);
    hosts[2].stop();
    std::vector<Outcome> outcomes = ranks.each(barrier);
    outcomes.erase(outcomes.begin() + 2);
    check_all(outcomes, ECONNRESET, "lost rank 2 (on host3)");
}

}  // namespace
}  // namespace braid::group_test
