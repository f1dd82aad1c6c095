// A daemon that is stopping waits for the tails of closed streams, at either end.
#include "daemon/runtime/shutdown.hpp"

#include "tests/catch.hpp"
#include "tests/threads/hosts.hpp"

namespace braid::thread_test {
namespace {

bool sleep_for(Duration time) {
    std::this_thread::sleep_for(time);
    return true;
}

/// The reader's ring of 256 KiB is full, and the rest waits at the sender, which has closed.
struct ClosedWithATail {
    ClosedWithATail() {
        Stream sender = Stream::connect(hosts.b.name(), 1, hosts.a.client_options("writer"));
        sender.send(data);
        sender.close();
        const auto has_tail = [](Host& host) {
            const std::vector<engine::Undelivered> tails = host.engine().undelivered();
            return tails.size() == 1 && tails[0].ended && tails[0].bytes == 100'000;
        };
        REQUIRE(client_test::eventually([&] { return has_tail(hosts.a) && has_tail(hosts.b); }));
    }

    HostPair hosts;
    Listener listener{1, hosts.b.client_options("reader")};
    std::vector<std::byte> data = client_test::random_bytes(256 * kibibyte + 100'000);
};

}  // namespace

TEST_CASE_METHOD(ClosedWithATail, "a daemon that stops waits for a late reader, who gets a clean end") {
    Host& stopping = GENERATE(true, false) ? hosts.a : hosts.b;
    Stream reader = listener.accept();
    std::vector<std::byte> first(200'000);
    int pauses = 0;
    const auto read_at_the_third_pause = [&](Duration time) {
        if (++pauses == 3) reader.recv(first, BRAID_WAITALL);
        return sleep_for(time);
    };
    CHECK(runtime::drain_streams(stopping.engine(), read_at_the_third_pause, {60s, 60s}).empty());
    stopping.stop();
    std::ranges::copy(client_test::read_to_end(reader), std::back_inserter(first));
    CHECK(first == data);
}

TEST_CASE_METHOD(ClosedWithATail, "a daemon that stops names what a stalled reader is not going to get") {
    const bool at_sender = GENERATE(true, false);
    Host& stopping = at_sender ? hosts.a : hosts.b;
    const auto limits = GENERATE(runtime::DrainLimits{20ms, 1h}, runtime::DrainLimits{1h, 20ms});
    const std::string ends = at_sender ? "\"writer\" to host2" : "host1 to \"reader\"";
    CHECK(
        runtime::drain_streams(stopping.engine(), sleep_for, limits) ==
        std::vector{"undelivered: 100000 bytes from " + ends + ": this daemon is stopping (streams cut: 1)"});
    stopping.stop();

    Stream reader = listener.accept();
    std::vector<std::byte> got(data.size());
    CHECK(reader.recv(got, BRAID_WAITALL) == 256 * kibibyte);
    CHECK(std::ranges::equal(std::span(got).first(256 * kibibyte), std::span(data).first(256 * kibibyte)));
    CHECK(client_test::error_of(braid_recv(reader.get(), got.data(), 1, 0)) == ECONNRESET);
}

}  // namespace braid::thread_test
