#include "collectives/handout/sender.hpp"

#include <algorithm>

#include "collectives/token.hpp"
#include "libclient/aids/host_to_dial.hpp"

namespace braid::collectives {
namespace {

constexpr std::chrono::milliseconds default_silence = std::chrono::minutes(5);
/// A receiver whose pieces' stream has ended may yet say why, or that it had them all.
constexpr std::chrono::seconds explaining_time{5};
/// Finding again that one receiver cannot reach another takes seconds.
constexpr std::chrono::minutes cut_remembered_for{1};
constexpr int sender_look_every_ms = 50;

Station own_host(const braid_options* options) {
    const auto here = query_with(options);
    return Station::at(here->name, aids::first_address(*here), 0);
}

}  // namespace

HandoutSender::HandoutSender(std::span<const Receiver> receivers, const braid_options* options)
    : choices_(options),
      token_(random_token()),
      here_(own_host(options)),
      timeout_(choices_.send_timeout_ms != 0 ? std::chrono::milliseconds(choices_.send_timeout_ms)
                                             : default_silence),
      members_(gather_audience(receivers, choices_, token_)) {
    require_receivers();
    if (choices_.multicast != BRAID_OFF && count_left() <= BRAID_FAN_MAX) open_fan();
    chained_ = !fan_reaches_all_at_once();
}

void HandoutSender::open_fan() {
    std::vector<Receiver> stations;
    for (Member& member : members_) {
        if (!member.is_left() || !member.station) continue;
        member.branch = stations.size();
        stations.push_back({member.address.host, static_cast<std::uint16_t>(member.station->service)});
    }
    Options options = choices_.options();
    options.connect_timeout_ms = choices_.connect_timeout_ms;
    try {
        fan_.emplace(stations, options);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the chain needs less, and else will say why
    }
}

bool HandoutSender::fan_reaches_all_at_once() {
    const auto is_missed = [&](const Member& member) {
        return member.is_left() && member.branch && fan_->has_lost(*member.branch);
    };
    return fan_ && fan_->sends_once() && std::ranges::none_of(members_, is_missed);
}

std::size_t HandoutSender::count_left() const {
    return static_cast<std::size_t>(std::ranges::count_if(members_, &Member::is_left));
}

void HandoutSender::require_receivers() const {
    if (count_left() > 0) return;
    throw ipc::Failure(ENOTCONN, "no receiver is left; the first was " + members_.front().dropped);
}

std::size_t HandoutSender::send(std::span<const std::byte> data, std::uint64_t tag) {
    if (!delivery_) delivery_ = begin(data, tag);
    const std::span begun = delivery_->buffer.data;
    if (begun.data() != data.data() || begun.size() != data.size() || delivery_->tag != tag) {
        throw ipc::Failure(EINVAL, "a signal interrupted the last send: repeat it with the same arguments");
    }
    deliver(*delivery_);
    position_ += data.size();
    delivery_.reset();
    require_receivers();
    return count_left();
}

HandoutSender::Delivery HandoutSender::begin(std::span<const std::byte> data, std::uint64_t tag) {
    // Those that went since the last buffer should have no say in the way.
    wait(0);
    for (Member& member : members_) {
        if (member.peek()) continue;
        if (const auto why = member.departure()) member.drop(*why);
        if (!member.is_left() && fan_ && member.branch) fan_->drop(*member.branch);
    }
    chained_ = !fan_reaches_all_at_once();
    if (!chained_) fan_feed_.skip_to(position_);

    const std::vector<Seat> order = chain_order(members_, here_);
    for (const Seat seat : order) {
        std::optional<Outlet>& outlet = members_[seat].outlet;
        if (!chained_ || seat != order.front() || !outlet || !outlet->is_ready_at(position_)) outlet.reset();
        members_[seat].outlet_failed_at.reset();
    }
    Routes routes(members_.size(), order, chained_, position_);
    for (std::size_t place = 1; chained_ && place < order.size(); ++place) {
        const Member& member = members_[order[place]];
        if (member.cut_off_from == order[place - 1] &&
            Clock::now() - member.cut_off_at < cut_remembered_for) {
            routes.bypass_feeder_of(order[place]);
        }
    }
    give_orders(routes);

    const Announcement announcement{data.size(), tag, static_cast<std::uint64_t>(timeout_.count())};
    for (const Seat seat : order) {
        members_[seat].outbox.post(Topic::buffer, bytes_of(announcement));
        members_[seat].flush();
        members_[seat].patience = Patience(timeout_);
    }
    return {{data, position_}, tag, std::move(routes)};
}

void HandoutSender::deliver(Delivery& delivery) {
    Routes& routes = delivery.routes;
    for (bool busy = true;;) {
        // Taken before the poll, so that a stall of our own is not blamed on a receiver.
        const auto now = Clock::now();
        wait(busy ? 0 : sender_look_every_ms);
        for (Seat seat = 0; seat < members_.size(); ++seat) hear(seat, routes, now);
        give_orders(routes);

        bool awaited = false;
        for (Seat seat = 0; seat < members_.size(); ++seat) {
            members_[seat].flush();
            awaited = awaited || (members_[seat].is_left() && !routes.is_done(seat));
        }
        if (!awaited) return;
        busy = pump(delivery.buffer);
    }
}

void HandoutSender::hear(Seat seat, Routes& routes, Clock::time_point now) {
    Member& member = members_[seat];
    if (!member.control) return;
    while (const std::optional<Arrival> arrival = member.peek()) {
        if (!take_report(seat, *arrival, routes)) return drop(seat, "it broke the protocol", routes);
        member.control->release();
        member.patience.renew();
    }
    if (routes.is_done(seat)) {
        // It has this buffer, so only the next one drops it. But what it forwarded dies with it.
        if (!member.control->fault().empty()) routes.on_lost(seat);
        return;
    }
    if (const auto why = member.departure()) return drop(seat, *why, routes);
    if (member.patience.has_run_out(now)) {
        return drop(seat, "it was frozen, or not in braid_multicast_recv, for " + member.patience.to_string(),
                    routes);
    }
    if (!chained_ && fan_ && member.branch && fan_->has_lost(*member.branch)) routes.on_fan_lost(seat);
    if (!member.outlet || !member.outlet->link.refused()) return;
    if (!member.outlet_failed_at) member.outlet_failed_at = now;
    if (now - *member.outlet_failed_at >= explaining_time) {
        drop(seat, "its pieces cannot be sent: " + member.outlet->link.fault(), routes);
    }
}

/// False if it is no report that a receiver can make.
bool HandoutSender::take_report(Seat seat, const Arrival& arrival, Routes& routes) {
    if (routes.is_done(seat)) return false;
    if (arrival.topic == Topic::progress && arrival.body.size() == sizeof(Position)) {
        const auto position = arrival.as<Position>();
        if (!delivery_ || position < position_ || position > delivery_->buffer.end()) return false;
        routes.on_progress(seat, position, Clock::now());
        members_[seat].outbox.post(Topic::pong);
    } else if (arrival.topic == Topic::cut && arrival.body.size() == sizeof(Seat)) {
        const auto to = arrival.as<Seat>();
        if (to >= members_.size()) return false;
        routes.on_cut(seat, to);
        members_[to].cut_off_from = seat;
        members_[to].cut_off_at = Clock::now();
    } else if (arrival.topic == Topic::done && arrival.body.size() == sizeof(Seat)) {
        routes.on_done(seat, arrival.as<Seat>());
        std::optional<Outlet>& outlet = members_[seat].outlet;
        if (outlet && delivery_ && !outlet->is_ready_at(delivery_->buffer.end())) outlet.reset();
    } else {
        return false;
    }
    return true;
}

void HandoutSender::drop(Seat seat, const std::string& why, Routes& routes) {
    Member& member = members_[seat];
    member.drop(why);
    if (fan_ && member.branch) fan_->drop(*member.branch);
    routes.on_lost(seat);
}

void HandoutSender::give_orders(Routes& routes) {
    for (std::vector<Hop> hops; !(hops = routes.take_hops()).empty();) {
        for (const Hop& hop : hops) {
            if (hop.from == senders_seat) {
                open_outlet(hop, routes);
            } else if (members_[hop.from].is_left()) {
                Route route{.position = hop.position, .to = hop.to};
                if (hop.to != no_seat) route.station = members_[hop.to].station.value_or(Station{});
                members_[hop.from].outbox.post(Topic::route, bytes_of(route));
            }
        }
    }
}

void HandoutSender::open_outlet(const Hop& hop, Routes& routes) {
    Member& member = members_[hop.to];
    if (!member.is_left() || !member.station || member.outlet || routes.is_done(hop.to)) return;
    try {
        member.outlet = Outlet::to(member.address.host, *member.station, choices_, {token_, hop.position});
    } catch (const Error& error) {
        drop(hop.to, std::string("its pieces cannot be sent: ") + error.what(), routes);
    }
}

/// True if there is more to do at once.
bool HandoutSender::pump(Stretch<const std::byte> buffer) {
    bool busy = !chained_ && fan_ && fan_feed_.pump(fan_->trunk(), buffer, buffer.end());
    for (Member& member : members_) {
        if (member.outlet) busy |= member.outlet->feed.pump(member.outlet->link, buffer, buffer.end());
    }
    return busy;
}

void HandoutSender::wait(int timeout_ms) {
    std::vector<Link*> links;
    if (fan_) fan_->add_links_to(links);
    for (Member& member : members_) {
        if (member.control) links.push_back(&*member.control);
        if (member.outlet) links.push_back(&member.outlet->link);
    }
    if (poll_links(links, -1, timeout_ms).interrupted) throw interruption();
}

void HandoutSender::fail(const ipc::Failure& failure) {
    for (Member& member : members_) member.dismiss(failure);
    fan_.reset();
    delivery_.reset();
}

void HandoutSender::close() {
    if (delivery_) return fail({ECANCELED, "the sender closed within a buffer"});
    for (Member& member : members_) {
        member.outbox.post(Topic::end);
        member.flush();
    }
}

}  // namespace braid::collectives
