#include "cli/cp/transfer.hpp"

#include <algorithm>

namespace braid::cp {
namespace {

/// Then the remote shells get a turn.
constexpr int buffers_per_turn = 16;
/// After so many broken hops, the fault is taken to lie with the receiver.
constexpr std::size_t most_broken_hops = 3;

std::vector<Need> needs_of(const std::vector<Remote*>& receivers) {
    std::vector<Need> needs;
    for (const Remote* receiver : receivers) {
        needs.insert(needs.end(), receiver->needs().begin(), receiver->needs().end());
    }
    return needs;
}

std::vector<Station> stations_of(const std::vector<Remote*>& receivers) {
    std::vector<Station> stations;
    stations.reserve(receivers.size());
    for (const Remote* receiver : receivers) stations.push_back(receiver->station());
    return stations;
}

}  // namespace

Transfer::Transfer(const Source& source, std::vector<Remote*> receivers, BrokenHops& broken_hops,
                   Complain complain)
    : receivers_(std::move(receivers)),
      broken_hops_(broken_hops),
      packer_(source, needs_of(receivers_), std::move(complain)),
      fed_by_(1 + receivers_.size()),
      buffer_(max_piece_bytes) {
    const std::vector<Cabling> hosts = cablings();
    if (receivers_.size() > 1 && all_are_neighbours_of_sender(hosts)) {
        outlets_ = Outlets::by_multicast(stations_of(receivers_));
    }
    if (outlets_) {
        fed_by_.front() = receivers_;
        way_ = "by multicast";
    } else {
        open_chain(chain_along(hosts));
    }
    for (std::size_t place = 0; place < receivers_.size(); ++place) {
        receivers_[place]->send_route(stations_of(fed_by_[1 + place]));
    }
}

std::vector<Cabling> Transfer::cablings() const {
    std::vector<Cabling> hosts{cabling_of(*query())};
    for (const Remote* receiver : receivers_) {
        Cabling& cabling = hosts.emplace_back(receiver->station().cabling);
        for (auto [broken, end] = broken_hops_.equal_range(receiver); broken != end; ++broken) {
            const std::string& from = broken->second;
            std::erase_if(cabling.neighbours, [&](const Neighbour& each) { return each.host == from; });
        }
    }
    return hosts;
}

void Transfer::open_chain(const std::vector<Hop>& hops) {
    way_ = hops.size() > 1 ? "along the cabling: " : "to ";
    std::size_t last = 0;
    for (const auto [from, to] : hops) {
        fed_by_[from].push_back(receivers_[to - 1]);
        if (last != 0) way_ += from == last ? " > " : ", ";
        if (from != last && from != 0) way_ += receivers_[from - 1]->host() + " > ";
        way_ += receivers_[to - 1]->host();
        last = to;
    }
    outlets_.emplace(stations_of(fed_by_.front()));
}

bool Transfer::pump() {
    for (int buffers = 0; buffers < buffers_per_turn; ++buffers) {
        if (packed_bytes_ == 0) packed_bytes_ = packer_.fill(buffer_);
        if (packed_bytes_ == 0) {
            outlets_->finish();
            return false;
        }
        if (!outlets_->offer(std::span(buffer_).first(packed_bytes_))) return false;
        packed_bytes_ = 0;
    }
    return true;
}

void Transfer::review() {
    const std::vector<Remote*>& fed = fed_by_.front();
    for (const auto& [seat, reason] : outlets_->take_cuts()) {
        const bool has_it_all = fed[seat]->state() == Remote::State::ready && fed[seat]->needs().empty();
        if (!has_it_all) fed[seat]->drop("Braid cannot deliver to it: " + reason);
    }
    for (std::size_t seat = 0; seat < fed.size(); ++seat) {
        if (fed[seat]->is_out()) outlets_->drop(seat);
    }

    const bool is_chain = fed.size() < receivers_.size();
    const bool hop_broke = note_broken_hops();
    const auto is_receiving = [](const Remote* each) { return each->state() == Remote::State::surveying; };
    if (hop_broke || outlets_->may_be_stuck() ||
        (is_chain && std::ranges::any_of(receivers_, &Remote::is_out)) ||
        std::ranges::all_of(receivers_, &Remote::is_out)) {
        for (Remote* receiver : receivers_) receiver->stop();
        state_ = State::cut_short;
    } else if (std::ranges::none_of(receivers_, is_receiving)) {
        state_ = State::ended;
    }
}

bool Transfer::note_broken_hops() {
    bool any = false;
    for (std::size_t place = 0; place < receivers_.size(); ++place) {
        Remote& from = *receivers_[place];
        for (const auto& [seat, reason] : from.take_cuts()) {
            Remote* to = fed_by_[1 + place][seat];
            broken_hops_.emplace(to, from.station().cabling.host);
            if (broken_hops_.count(to) >= most_broken_hops) {
                to->drop("Braid cannot deliver to it from " + from.host() + ": " + reason);
            }
            any = true;
        }
    }
    return any;
}

}  // namespace braid::cp
