#include "collectives/handout/audience.hpp"

#include <algorithm>

namespace braid::collectives {
namespace {

constexpr std::uint32_t default_joining_time_ms = 30'000;
constexpr int joining_look_every_ms = 100;

std::string name_of(const Receiver& receiver) {
    return receiver.host + ", service " + std::to_string(receiver.service);
}

void greet(Member& member, const Choices& choices, std::uint64_t token) {
    Options options = choices.options();
    options.connect_flags = BRAID_DONTWAIT;
    options.send_ring_bytes = options.recv_ring_bytes = quiet_ring_bytes;
    options.compression = BRAID_OFF;
    try {
        member.control.emplace(Stream::connect(member.address.host, member.address.service, options));
    } catch (const Error& error) {
        if (error.code() != EHOSTUNREACH) throw;
        return member.drop(error.what());
    }
    member.outbox.post(Topic::greeting,
                       bytes_of(Greeting{.compression = choices.compression, .token = token}));
}

void hear_joining(Member& member) {
    member.flush();
    if (const std::optional<Arrival> arrival = member.peek()) {
        if (arrival->topic != Topic::joined || arrival->body.size() < sizeof(Station)) {
            return member.drop("the program there did not call braid_multicast_accept");
        }
        member.station = arrival->as<Station>();
        member.control->release();
    } else if (const auto why = member.departure()) {
        member.drop(*why);
    }
}

}  // namespace

std::optional<Arrival> Member::peek() {
    if (!control) return std::nullopt;
    const std::optional<Arrival> arrival = control->peek();
    if (!arrival || arrival->topic != Topic::failure) return arrival;
    last_words = arrival->body.size() > sizeof(std::int32_t) ? arrival->as_failure().what() : "it failed";
    return std::nullopt;
}

std::optional<std::string> Member::departure() const {
    if (!last_words.empty()) return last_words;
    if (!control || !control->drained()) return std::nullopt;
    return control->fault().empty() ? "it has closed" : control->fault();
}

void Member::flush() {
    if (control) outbox.flush(*control);
}

void Member::dismiss(const ipc::Failure& failure) {
    outbox.post(failure);
    flush();
    outbox = {};
    control.reset();
    outlet.reset();
}

void Member::drop(const std::string& why) {
    // libbraid's sentences begin with the name.
    const std::string prefix = name_of(address) + ": ";
    dropped = why.starts_with(prefix) ? why : prefix + why;
    dismiss({ECONNABORTED, "the sender has dropped this receiver, " + dropped});
}

std::vector<Member> gather_audience(std::span<const Receiver> receivers, const Choices& choices,
                                    std::uint64_t token) {
    std::vector<Member> members;
    members.reserve(receivers.size());
    for (const Receiver& receiver : receivers) greet(members.emplace_back(Member{receiver}), choices, token);

    const Patience patience{std::chrono::milliseconds(
        choices.connect_timeout_ms != 0 ? choices.connect_timeout_ms : default_joining_time_ms)};
    for (auto polled_at = Clock::now();;) {
        std::vector<Link*> awaited;
        for (Member& member : members) {
            if (member.is_left() && !member.station) hear_joining(member);
            if (!member.control || member.station) continue;
            if (patience.has_run_out(polled_at)) {
                const bool connected =
                    braid_finish_connect(member.control->stream().get(), BRAID_DONTWAIT) == 0;
                member.drop((connected ? "it did not call braid_multicast_accept within "
                                       : "its host was not reached within ") +
                            patience.to_string());
            } else {
                awaited.push_back(&*member.control);
            }
        }
        if (awaited.empty()) return members;
        polled_at = Clock::now();
        poll_links(awaited, -1, joining_look_every_ms);
    }
}

std::vector<Seat> chain_order(std::span<const Member> members, const Station& here) {
    std::vector<Seat> order;
    for (Seat seat = 0; seat < members.size(); ++seat) {
        if (members[seat].is_left()) order.push_back(seat);
    }
    const auto station_of = [&](Seat seat) { return members[seat].station.value_or(Station{}); };
    auto rest = order.begin();
    for (Station host = here;; host = station_of(*rest)) {
        rest = std::stable_partition(rest, order.end(),
                                     [&](Seat seat) { return station_of(seat).shares_host_with(host); });
        if (rest == order.end()) return order;
    }
}

}  // namespace braid::collectives
