// Groups on a daemon that has next to nothing to lend.
#include "tests/threads/ranks_on_hosts.hpp"

namespace braid::group_test {
namespace {

std::vector<Outcome> form_within(Ranks& ranks, int size, Bytes memory) {
    ranks.daemon.emplace(ranks.directory, clients::UserLimits{.shared_memory_bytes = memory});
    ranks.create(size);
    return ranks.connect(ranks.addresses());
}

}  // namespace

TEST_CASE("a group that has formed does not deadlock when no loan is left") {
    Ranks ranks;
    for (const Outcome& outcome : form_within(ranks, 3, 64 * mebibyte)) REQUIRE(outcome.message.empty());

    Options options = ranks.directory.options();
    const Listener listener(1, options);
    std::vector<Stream> ballast;
    client_test::allow_descriptors(2048);
    while (braid_socket* stream = braid_connect("here", 1, &options)) ballast.emplace_back(stream);
    REQUIRE(client_test::last_error_says("of memory in rings"));
    check_sum(ranks, 4'000'000);
}

TEST_CASE("a group whose pipelines do not fit in its user's memory is refused as it forms") {
    Ranks ranks;
    const std::vector<Outcome> outcomes = form_within(ranks, 2, 4 * mebibyte);
    CHECK(std::ranges::any_of(outcomes, [](const Outcome& outcome) {
        return outcome.code == EDQUOT && outcome.says("limit of memory");
    }));
}

}  // namespace braid::group_test
