#include "tests/threads/memory_port.hpp"

#include <algorithm>
#include <utility>

namespace braid::thread_test {
namespace {

constexpr std::size_t mtu = 4000;
constexpr unsigned frames_per_loss = 100;
constexpr MacAddress any_mac{2, 0, 0, 0, 0, 1};

/// Random, but bounded, so that a test which sends enough frames is sure to lose one.
std::uint_fast32_t frames_to_next_loss(std::minstd_rand& random) {
    return 1 + random() % (2 * frames_per_loss - 1);
}

}  // namespace

MemoryPort::MemoryPort(std::string device, Switch& network, Ipv4Address address)
    : device_(std::move(device)),
      network_(network),
      address_(address),
      in_(network.plug_in(address)),
      random_(address.value),
      frames_to_loss_(frames_to_next_loss(random_)) {}

engine::PortState MemoryPort::refresh(Instant /*now*/) {
    ++calls_;
    return {.device = device_,
            .driver = "memory",
            .up = true,
            .address = address_,
            .mtu = mtu,
            .link_speed = Rate::gigabits(1)};
}

void MemoryPort::set_groups(std::span<const Ipv4Address> groups) {
    ++calls_;
    network_.set_groups(address_, groups);
}

std::span<const engine::Datagram> MemoryPort::receive() {
    ++calls_;
    received_ = in_.take_burst();
    datagrams_.clear();
    for (const Frame& frame : received_) {
        datagrams_.push_back({.payload = frame.payload, .source = {frame.from, any_mac}});
    }
    return datagrams_;
}

std::size_t MemoryPort::room() {
    ++calls_;
    return engine::max_burst - appended_.size();
}

std::span<std::byte> MemoryPort::append(const Neighbour& to, std::size_t size) {
    ++calls_;
    return appended_.emplace_back(Frame{address_, to.address, std::vector<std::byte>(size)}).payload;
}

void MemoryPort::flush() {
    ++calls_;
    if (appended_.empty()) return;
    note_sender();
    const auto is_lost = [&](const Frame&) {
        if (--frames_to_loss_ > 0) return false;
        frames_to_loss_ = frames_to_next_loss(random_);
        return true;
    };
    lost_frames_.fetch_add(std::erase_if(appended_, is_lost), std::memory_order_relaxed);
    network_.forward(std::exchange(appended_, {}));
}

std::optional<int> MemoryPort::descriptor() const {
    ++calls_;
    return in_.descriptor();
}

bool MemoryPort::backlogged() const {
    ++calls_;
    return false;
}

void MemoryPort::note_sender() {
    if (std::ranges::count(senders_, std::this_thread::get_id()) > 0) return;
    senders_.push_back(std::this_thread::get_id());
    sending_threads_.store(senders_.size(), std::memory_order_relaxed);
}

}  // namespace braid::thread_test
