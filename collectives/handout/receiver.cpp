#include "collectives/handout/receiver.hpp"

#include <algorithm>

#include "base/bytes.hpp"
#include "libclient/aids/host_to_dial.hpp"

namespace braid::collectives {
namespace {

/// A sender greets as soon as it is connected.
constexpr std::chrono::seconds greeting_time{10};
constexpr std::chrono::milliseconds longest_report_interval{250};
constexpr int reports_per_timeout = 8;

Options station_options(const Choices& choices) {
    Options options = choices.options();
    options.send_ring_bytes = quiet_ring_bytes;
    return options;
}

/// For poll, which takes -1 for no limit.
int milliseconds_until(std::optional<Clock::time_point> deadline) {
    if (!deadline) return -1;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline - Clock::now());
    return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT32_MAX));
}

}  // namespace

HandoutReceiver::HandoutReceiver(braid_socket* listener, const braid_options* options)
    : choices_(options),
      timeout_(choices_.recv_timeout_ms),
      here_(query_with(options)),
      station_(0, station_options(choices_)),
      control_(Stream(braid_accept(listener, 0))),
      sender_name_("the sender (on " + control_.stream().peer_name() + ')') {
    const Greeting greeting = hear_greeting();
    token_ = greeting.token;
    if (greeting.compression != 0) choices_.compression = greeting.compression;
    const Station station = Station::at(here_->name, aids::first_address(*here_), station_.service());
    // The ring is empty, so this fails only if the stream has, which the wait for a buffer shows.
    control_.try_send(Topic::joined, bytes_of(station));
}

Greeting HandoutReceiver::hear_greeting() {
    const std::array links{&control_};
    const auto give_up = Clock::now() + greeting_time;
    std::optional<Arrival> arrival;
    while (!(arrival = control_.peek()) && !control_.drained() && Clock::now() < give_up) {
        poll_links(links, -1, milliseconds_until(give_up));
    }
    if (!arrival || arrival->topic != Topic::greeting) {
        throw ipc::Failure(EPROTO, "the program on " + control_.stream().peer_name() +
                                       " connected, but did not greet as braid_multicast_open does" +
                                       (control_.fault().empty() ? "" : ": " + control_.fault()));
    }
    if (const auto version = arrival->as<std::uint32_t>(); version != handout_version) {
        const ipc::Failure mismatch(EPROTO, "the sender has version " + std::to_string(version) +
                                                " of Braid's multicast format, and the receiver version " +
                                                std::to_string(handout_version) + ": give both the same");
        fail(mismatch);
        throw ipc::Failure(mismatch);
    }
    const auto greeting = arrival->as<Greeting>();
    control_.release();
    return greeting;
}

/// Reads up to the next buffer, or within one all that there is.
void HandoutReceiver::hear_sender() {
    while (!ended_ && (reception_ || !announced_)) {
        const std::optional<Arrival> arrival = control_.peek();
        if (!arrival && !control_.drained()) return;
        if (!arrival) {
            throw ipc::Failure(ECONNRESET,
                               "lost " + sender_name_ + ": " +
                                   (control_.fault().empty() ? "it left without a word" : control_.fault()));
        }
        if (arrival->topic == Topic::failure) {
            const ipc::Failure failure = arrival->as_failure();
            const bool deliberate = failure.code() == ECANCELED || failure.code() == ECONNABORTED;
            throw ipc::Failure(deliberate ? failure.code() : ECONNRESET,
                               (deliberate ? "" : sender_name_ + " failed: ") + failure.what());
        }
        if (arrival->topic == Topic::route) {
            new_route_ = arrival->as<Route>();
        } else if (arrival->topic == Topic::buffer && !announced_) {
            announced_ = arrival->as<Announcement>();
        } else if (arrival->topic == Topic::end && !announced_) {
            ended_ = true;
        } else if (arrival->topic != Topic::pong) {
            reject("a message");
        }
        control_.release();
        if (reception_) reception_->unanswered = false;
    }
}

void HandoutReceiver::reject(const char* what) const {
    throw ipc::Failure(EPROTO, std::string(what) + " from " + sender_name_ + " does not fit the buffer");
}

std::optional<Announcement> HandoutReceiver::next() {
    if (announced_) return announced_;
    const auto give_up = timeout_.count() > 0 ? std::optional(Clock::now() + timeout_) : std::nullopt;
    const std::array links{&control_};
    for (int timeout_ms = 0;; timeout_ms = milliseconds_until(give_up)) {
        const bool is_last_look = give_up && Clock::now() >= *give_up;
        if (poll_links(links, -1, timeout_ms).interrupted) throw interruption();
        hear_sender();
        if (announced_ || ended_) return announced_;
        if (is_last_look) throw ipc::Failure(EAGAIN, "no buffer came in time: the receiver is still usable");
    }
}

void HandoutReceiver::receive(std::span<std::byte> data) {
    if (!reception_) reception_ = begin(data);
    Reception& reception = *reception_;
    const Stretch buffer = reception.buffer;
    if (buffer.data.data() != data.data() || buffer.data.size() != data.size()) {
        throw ipc::Failure(EINVAL,
                           "a signal interrupted the last receive: repeat it with the same arguments");
    }
    for (bool busy = true; !reception.done || !outbox_.flush(control_);) {
        // Taken before the poll, so that a stall of our own is not blamed on the sender.
        const auto now = Clock::now();
        wait(busy ? 0 : milliseconds_until(reception.next_report));
        hear_sender();
        follow_route(buffer);
        busy = take_pieces(buffer);
        busy |= forward(buffer);
        report(reception, now);
    }
    reception_.reset();
    announced_.reset();
}

HandoutReceiver::Reception HandoutReceiver::begin(std::span<std::byte> data) {
    if (!announced_) throw ipc::Failure(EINVAL, "no buffer is due: call braid_multicast_next first");
    if (announced_->size != data.size()) {
        throw ipc::Failure(EINVAL, "the buffer that is due has " + std::to_string(announced_->size) +
                                       " bytes, not " + std::to_string(data.size()));
    }
    const std::chrono::milliseconds timeout(std::min<std::uint64_t>(announced_->timeout_ms, UINT32_MAX));
    const auto every = timeout.count() == 0
                           ? longest_report_interval
                           : std::clamp(timeout / reports_per_timeout, std::chrono::milliseconds(1),
                                        longest_report_interval);
    return {{data, position_}, every, Clock::now() + every, Patience(timeout)};
}

/// True if there is more to do at once.
bool HandoutReceiver::take_pieces(Stretch<std::byte> buffer) {
    bool busy = false;
    for (Source& source : sources_) busy |= take_pieces_from(source, buffer);
    // Whoever fed it has gone or has another order, and the sender knows.
    sources_.remove_if([](const Source& source) { return source.dismissed || source.link.drained(); });
    return busy;
}

bool HandoutReceiver::take_pieces_from(Source& source, Stretch<std::byte> buffer) {
    for (int pieces = 0; pieces < pieces_per_turn; ++pieces) {
        const std::optional<Arrival> arrival = position_ < buffer.end() ? source.link.peek() : std::nullopt;
        if (!arrival) return false;
        if (!std::exchange(source.introduced, true)) {
            source.dismissed =
                arrival->topic != Topic::hello || !std::ranges::equal(arrival->body, bytes_of(token_));
            if (source.dismissed) return false;
        } else {
            const auto start = arrival->as<Position>();
            const std::span piece = arrival->body.subspan(sizeof start);
            if (arrival->topic != Topic::piece || start > position_ || piece.size() > buffer.end() - start) {
                reject("a piece");
            }
            const std::span fresh = piece.subspan(std::min(piece.size(), position_ - start));
            copy_bytes(fresh, buffer.data.subspan(position_ - buffer.start));
            position_ += fresh.size();
        }
        source.link.release();
    }
    return true;
}

void HandoutReceiver::follow_route(Stretch<std::byte> buffer) {
    const std::optional<Route> route = std::exchange(new_route_, std::nullopt);
    if (!route || (route->to == forwards_to_ && outlet_ && outlet_->is_ready_at(route->position))) return;
    outlet_.reset();
    forwards_to_ = route->to;
    if (route->to == no_seat) return;
    if (route->position < buffer.start || route->position > buffer.end()) reject("a route");
    try {
        const Station& next = route->station;
        const std::string host =
            aids::host_to_dial(*query(choices_.options()), next.host_name(), next.ip_address());
        outlet_ = Outlet::to(host, next, choices_, {token_, route->position});
    } catch (const Error&) {
        give_up_forwarding();
    }
}

/// Likewise.
bool HandoutReceiver::forward(Stretch<std::byte> buffer) {
    if (!outlet_) return false;
    const bool busy = outlet_->feed.pump(outlet_->link, {buffer.data, buffer.start}, position_);
    if (outlet_->link.refused()) give_up_forwarding();
    return busy;
}

/// Only the sender can tell whose fault it is.
void HandoutReceiver::give_up_forwarding() {
    outbox_.post(Topic::cut, bytes_of(std::exchange(forwards_to_, no_seat)));
    outlet_.reset();
}

void HandoutReceiver::report(Reception& reception, Clock::time_point now) {
    const Position end = reception.buffer.end();
    if (!reception.done && position_ == end && (!outlet_ || outlet_->feed.position() == end)) {
        outbox_.post(Topic::done, bytes_of(forwards_to_));
        reception.done = true;
    }
    if (reception.unanswered && reception.patience.has_run_out(now)) {
        throw ipc::Failure(ETIMEDOUT,
                           sender_name_ + " has not answered for " + reception.patience.to_string());
    }
    if (Clock::now() >= reception.next_report) {
        reception.next_report = Clock::now() + reception.report_every;
        if (!std::exchange(reception.unanswered, true)) reception.patience.renew();
        if (!reception.done && outbox_.flush(control_)) outbox_.post(Topic::progress, bytes_of(position_));
    }
    outbox_.flush(control_);
}

void HandoutReceiver::wait(int timeout_ms) {
    std::vector<Link*> links{&control_};
    if (outlet_) links.push_back(&outlet_->link);
    for (Source& source : sources_) links.push_back(&source.link);
    const Polled polled = poll_links(links, station_.fd(), timeout_ms);
    if (polled.interrupted) throw interruption();
    if (!polled.other_is_readable) return;
    while (std::optional<Stream> stream = station_.try_accept())
        sources_.push_back({Link(std::move(*stream))});
}

void HandoutReceiver::fail(const ipc::Failure& failure) {
    outbox_.post(failure);
    outbox_.flush(control_);
}

}  // namespace braid::collectives
