// braid-load: the benchmark's traffic, over Braid, TCP or MPTCP.
//
//   braid-load (braid | tcp | mptcp) (listen SERVICE | connect HOST SERVICE) ROLE [OPTION...]
//     source --seconds S        sends until it is stopped, or for S seconds at most
//       --rate BITS             offers only so many bits a second, evenly
//     sink                      receives to the end, then prints "NANOSECONDS BYTES_SO_FAR" lines
//     ask --bytes B --count N   sends N messages, and prints the nanoseconds until each was answered
//     answer --bytes B          answers each message with one byte
//
// Times are CLOCK_MONOTONIC, which all of a lab's hosts share with the script that reads them.
#include <array>
#include <chrono>
#include <iostream>
#include <thread>

#include "connection.hpp"

namespace braid::lab {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::size_t call_bytes = std::size_t{256} * 1024;
constexpr std::size_t paced_call_bytes = std::size_t{64} * 1024;
constexpr auto sample_interval = 1ms;
// Lets queues drain and token buckets refill, so that each message meets an idle network.
constexpr auto pause_between_messages = 5ms;

bool send_all(Connection& connection, std::span<const std::byte> data) {
    while (!data.empty()) {
        const ssize_t sent = connection.send(data);
        if (sent <= 0) return false;
        data = data.subspan(static_cast<std::size_t>(sent));
    }
    return true;
}

bool receive_all(Connection& connection, std::span<std::byte> space) {
    while (!space.empty()) {
        const ssize_t received = connection.receive(space);
        if (received <= 0) return false;
        space = space.subspan(static_cast<std::size_t>(received));
    }
    return true;
}

void source(Connection& connection, std::chrono::seconds limit) {
    const std::vector<std::byte> data(call_bytes, std::byte{0x5a});
    for (const auto end = Clock::now() + limit; Clock::now() < end;) {
        if (!send_all(connection, data)) throw std::runtime_error("the connection broke");
    }
}

/// Keeps to one timetable from the start, so that a late wake-up does not lower the rate.
void paced_source(Connection& connection, std::chrono::seconds limit, std::uint64_t bits_per_second) {
    const std::vector<std::byte> data(paced_call_bytes, std::byte{0x5a});
    const std::chrono::nanoseconds interval(8 * paced_call_bytes * std::nano::den / bits_per_second);
    const auto end = Clock::now() + limit;
    for (auto due = Clock::now(); std::max(due, Clock::now()) < end; due += interval) {
        std::this_thread::sleep_until(due);
        if (!send_all(connection, data)) throw std::runtime_error("the connection broke");
    }
}

void sink(Connection& connection) {
    struct Sample {
        Clock::time_point time;
        std::uint64_t bytes;
    };
    // Kept in memory, since a write to a file could pass for a stall of the network.
    std::vector<Sample> samples;
    std::vector<std::byte> space(call_bytes);
    std::uint64_t total = 0;
    for (ssize_t size = connection.receive(space); size > 0; size = connection.receive(space)) {
        total += static_cast<std::uint64_t>(size);
        const auto now = Clock::now();
        if (samples.empty()) std::cerr << "flowing\n";
        if (samples.empty() || now - samples.back().time >= sample_interval) {
            samples.push_back({.time = now, .bytes = total});
        }
    }
    for (const auto& [time, bytes] : samples)
        std::cout << time.time_since_epoch() / 1ns << ' ' << bytes << '\n';
}

void ask(Connection& connection, std::span<const std::byte> message, std::uint64_t count) {
    std::array<std::byte, 1> reply{};
    for (std::uint64_t asked = 0; asked < count; ++asked) {
        const auto start = Clock::now();
        if (!send_all(connection, message) || !receive_all(connection, reply)) {
            throw std::runtime_error("the connection broke");
        }
        std::cout << (Clock::now() - start) / 1ns << '\n';
        std::this_thread::sleep_for(pause_between_messages);
    }
}

void answer(Connection& connection, std::span<std::byte> message) {
    while (receive_all(connection, message)) {
        if (!send_all(connection, message.first(1))) throw std::runtime_error("the connection broke");
    }
}

void run(Arguments& arguments) {
    const std::string protocol = arguments.next();
    const Endpoint endpoint = arguments.endpoint();
    const std::string role = arguments.next();
    const std::chrono::seconds limit(arguments.number("--seconds", 10));
    std::vector<std::byte> message(std::max<std::uint64_t>(arguments.number("--bytes", 1), 1));
    const std::uint64_t count = arguments.number("--count", 1);
    const std::uint64_t bits_per_second = arguments.number("--rate", 0);
    arguments.finish();

    const auto connection = open_connection(protocol, endpoint);
    if (role == "source" && bits_per_second > 0) {
        paced_source(*connection, limit, bits_per_second);
    } else if (role == "source") {
        source(*connection, limit);
    } else if (role == "sink") {
        sink(*connection);
    } else if (role == "ask") {
        ask(*connection, message, count);
    } else if (role == "answer") {
        answer(*connection, message);
    } else {
        throw std::invalid_argument("unknown role " + role);
    }
}

}  // namespace
}  // namespace braid::lab

int main(int argc, char** argv) {
    try {
        braid::lab::Arguments arguments(argc, argv);
        braid::lab::run(arguments);
        return 0;
    } catch (const std::exception& error) {
        std::cerr << "braid-load: " << error.what() << '\n';
        return 1;
    }
}
