#include "daemon/transport/mtu_search.hpp"

#include <algorithm>
#include <utility>

namespace braid::transport {
namespace {

constexpr std::size_t ethernet_mtu = 1500;
constexpr std::size_t precision = 64;
constexpr int tries_per_size = 5;
constexpr int losses_that_suggest_a_black_hole = 8;
constexpr Duration retry_interval = 10s;

}  // namespace

void MtuSearch::restart(std::size_t limit) {
    *this = {};
    limit_ = std::max(limit, safe_mtu);
    fails_ = limit_ + 1;
    if (works_ < limit_) probe_due_at_ = Instant{};
}

std::size_t MtuSearch::next_size() const {
    if (in_doubt_) return works_;
    if (fails_ > limit_) return limit_;
    if (works_ < ethernet_mtu && fails_ > ethernet_mtu) return ethernet_mtu;
    return (works_ + fails_) / 2;
}

std::size_t MtuSearch::take_probe() {
    probe_due_at_ = never;
    return probed_ = next_size();
}

void MtuSearch::on_probe(std::size_t size, bool delivered, Instant now) {
    if (size != probed_) return;
    probed_ = 0;
    probe_due_at_ = now;
    if (!delivered && ++probes_lost_ < tries_per_size) return;
    probes_lost_ = 0;
    large_lost_ = 0;
    const bool was_in_doubt = std::exchange(in_doubt_, false);
    if (was_in_doubt && !delivered) return restart(limit_);
    (delivered ? works_ : fails_) = size;
    if (works_ == limit_) {
        narrowed_ = false;
        probe_due_at_ = never;
    } else if (was_in_doubt) {
        probe_due_at_ = std::max(retry_at_, now);
    } else if (fails_ - works_ <= precision) {
        narrowed_ = true;
        fails_ = limit_ + 1;
        probe_due_at_ = retry_at_ = now + retry_interval;
    }
}

void MtuSearch::on_packet(PacketNumber number, std::size_t size, bool delivered) {
    if (size <= safe_mtu || size > works_ || in_doubt_) return;
    if (delivered) {
        if (size >= smallest_lost_) large_lost_ = 0;
        carried_below_ = number;
        carried_size_ = size;
        return;
    }
    if (number < carried_below_ && size <= carried_size_) return;
    smallest_lost_ = large_lost_ == 0 ? size : std::min(smallest_lost_, size);
    if (++large_lost_ >= losses_that_suggest_a_black_hole) probe_again();
}

void MtuSearch::probe_again() {
    in_doubt_ = true;
    probed_ = 0;
    probes_lost_ = 0;
    probe_due_at_ = Instant{};
}

}  // namespace braid::transport
