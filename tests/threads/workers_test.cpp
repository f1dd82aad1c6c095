#include <algorithm>
#include <filesystem>
#include <fstream>
#include <future>

#include "tests/catch.hpp"
#include "tests/threads/hosts.hpp"

namespace braid::thread_test {
namespace {

using client_test::eventually;

constexpr std::size_t most_workers = 4;

/// Differs between streams and directions, and repeats nowhere within one.
class Pattern {
public:
    explicit Pattern(std::uint64_t seed) : random_(seed + 1) {}

    void fill(std::span<std::byte> bytes) {
        for (std::byte& byte : bytes) byte = next();
    }
    bool matches(std::span<const std::byte> bytes) {
        return std::ranges::all_of(bytes, [&](std::byte byte) { return byte == next(); });
    }

private:
    std::byte next() { return static_cast<std::byte>(random_() >> 8); }

    std::minstd_rand random_;
};

/// One direction of a stream, with a thread at each end. It goes on until it has carried `least_bytes` and
/// finish() is called.
class Flow {
public:
    Flow(Stream& from, Stream& to, std::uint64_t seed, Bytes least_bytes)
        : sent_(std::async(std::launch::async, [=, this, &from] { return send(from, seed, least_bytes); })),
          intact_(std::async(std::launch::async, [=, &to] { return count_intact(to, seed); })) {}
    ~Flow() { finishing_ = true; }

    void finish() {
        finishing_ = true;
        const Bytes sent = sent_.get();
        CHECK(intact_.get() == sent);
    }

private:
    Bytes send(Stream& stream, std::uint64_t seed, Bytes least_bytes) const {
        constexpr std::size_t largest_message = 60'000;
        Pattern pattern{seed};
        std::minstd_rand sizes{seed};
        std::vector<std::byte> message;
        Bytes sent = 0;
        while (sent < least_bytes || !finishing_) {
            message.resize(1 + sizes() % largest_message);
            pattern.fill(message);
            stream.send(message);
            sent += message.size();
        }
        stream.shutdown();
        return sent;
    }

    /// Zero if any byte is wrong. It reads to the end even then, so that the sender is not left waiting.
    static Bytes count_intact(Stream& stream, std::uint64_t seed) {
        Pattern pattern{seed};
        Bytes received = 0;
        bool intact = true;
        for (auto bytes = stream.peek(); !bytes.empty(); bytes = stream.peek()) {
            intact = intact && pattern.matches(bytes);
            received += bytes.size();
            stream.release(bytes.size());
        }
        return intact ? received : 0;
    }

    std::atomic<bool> finishing_ = false;
    std::future<Bytes> sent_;
    std::future<Bytes> intact_;
};

/// A stream with a flow each way.
struct Exchange {
    Exchange(Host& from, Host& to, const char* application, std::uint64_t seed, Bytes least_bytes)
        : listener(0, to.client_options(application)),
          client(Stream::connect(to.name(), listener.service(), from.client_options(application))),
          server(listener.accept()),
          out(client, server, 2 * seed, least_bytes),
          back(server, client, 2 * seed + 1, least_bytes) {}

    void finish() {
        out.finish();
        back.finish();
    }

    Listener listener;
    Stream client;
    Stream server;
    Flow out;
    Flow back;
};

/// What an operator might do, in any order. The first port is never drained, so a path remains.
void change_something(engine::Engine& engine, std::minstd_rand& random) {
    const std::size_t min = 1 + random() % most_workers;
    engine.set_cores({min, min + random() % (most_workers - min + 1)});

    sched::Rules rules;
    if (random() % 4 != 0) {
        rules.applications = {{.name = "backup", .limit = Rate::megabits(50 << random() % 4)},
                              {.name = "train", .weight = static_cast<double>(1 + random() % 8)}};
    }
    if (random() % 2 != 0) rules.users = {{::getuid(), Rate::gigabits(1)}};
    engine.set_rules(rules);

    CHECK(engine.set_drained("eth" + std::to_string(1 + random() % (cables - 1)), random() % 4 == 0));
}

bool has_active(Host& host, std::size_t workers) {
    const engine::CoreStatus cores = host.engine().status().cores;
    const auto has_lanes = [](const engine::WorkerStatus& worker) { return !worker.devices.empty(); };
    return cores.active == workers && std::ranges::all_of(cores.workers, has_lanes);
}

std::size_t count_busy_workers(Host& host) {
    const auto has_worked = [](const engine::WorkerStatus& worker) { return worker.busy_time > 0ns; };
    return static_cast<std::size_t>(std::ranges::count_if(host.engine().status().cores.workers, has_worked));
}

std::size_t count_ports_with_data(Host& host) {
    const auto has_data = [](const engine::PortStatus& port) {
        return port.counters.tx_bytes > 100 * kibibyte;
    };
    return static_cast<std::size_t>(std::ranges::count_if(host.engine().status().ports, has_data));
}

bool a_port_changed_threads(const Host& host) {
    return std::ranges::any_of(host.ports(),
                               [](const MemoryPort& port) { return port.sending_threads() > 1; });
}

/// The kernel's record of each worker's thread but the first ones. It changes whenever one of them runs.
std::vector<std::string> activity_of_later_workers() {
    std::vector<std::string> records;
    for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
        std::string name;
        std::ifstream{task.path() / "comm"} >> name;
        if (!name.starts_with("braid-worker-") || name == "braid-worker-0") continue;

        std::string& record = records.emplace_back();
        std::ifstream status{task.path() / "status"};
        for (std::string line; std::getline(status, line);) {
            if (line.starts_with("State:") || line.find("ctxt_switches") != std::string::npos) record += line;
        }
    }
    return records;
}

bool later_workers_lie_still() {
    const std::vector<std::string> before = activity_of_later_workers();
    std::this_thread::sleep_for(1200ms);  // Longer than any sleep of an active worker.
    const auto asleep = [](const std::string& record) {
        return record.find("sleeping") != std::string::npos;
    };
    return before.size() == 2 * cables && std::ranges::all_of(before, asleep) &&
           activity_of_later_workers() == before;
}

TEST_CASE("streams stay exact while workers, rules and ports change under them") {
    constexpr int rounds = 60;
    HostPair hosts;
    std::deque<Exchange> exchanges;
    for (const char* application : {"train", "train", "backup"}) {
        exchanges.emplace_back(hosts.a, hosts.b, application, exchanges.size(), 2 * mebibyte);
    }
    exchanges.emplace_back(hosts.b, hosts.a, "other", exchanges.size(), 2 * mebibyte);
    exchanges.emplace_back(hosts.a, hosts.a, "local", exchanges.size(), 2 * mebibyte);

    std::minstd_rand random{1};
    for (int round = 0; round < rounds; ++round) {
        for (Host* host : {&hosts.a, &hosts.b}) {
            change_something(host->engine(), random);
            CHECK(host->engine().status().cores.active <= most_workers);
        }
        if (round % 20 == 0) Exchange{hosts.b, hosts.a, "brief", 100U + round, 100 * kibibyte}.finish();
        std::this_thread::sleep_for(10ms);
    }
    for (Exchange& exchange : exchanges) exchange.finish();

    for (Host* host : {&hosts.a, &hosts.b}) {
        CHECK(host->engine().status().cores.lane_moves > 0);
        CHECK(a_port_changed_threads(*host));
        CHECK(host->lost_frames() > 0);
    }
}

TEST_CASE("one stream is carried by several workers") {
    HostPair hosts;
    for (Host* host : {&hosts.a, &hosts.b}) {
        host->engine().set_cores({most_workers, most_workers});
        REQUIRE(eventually([&] { return has_active(*host, most_workers); }));
    }

    // A path whose worker woke late looks slow and is passed over for a while, so no fixed size is enough.
    Exchange exchange{hosts.a, hosts.b, "train", 0, 8 * mebibyte};
    for (Host* host : {&hosts.a, &hosts.b}) {
        CHECK(eventually([&] { return count_ports_with_data(*host) > 2 && count_busy_workers(*host) > 1; }));
    }
    exchange.finish();
}

TEST_CASE("a parked worker never runs, even where idle workers poll") {
    HostPair hosts{config::Idle::poll};
    hosts.a.engine().set_cores({2, 2});
    REQUIRE(eventually([&] { return has_active(hosts.a, 2) && a_port_changed_threads(hosts.a); }));
    hosts.a.engine().set_cores({1, 1});

    Exchange exchange{hosts.a, hosts.b, "train", 0, 100 * kibibyte};
    CHECK(eventually(later_workers_lie_still));
    exchange.finish();
}

}  // namespace
}  // namespace braid::thread_test
