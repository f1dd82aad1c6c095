#include "tests/threads/memory_port.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <utility>

namespace braid::thread_test {
namespace {

constexpr std::size_t max_queued_frames = 512;
constexpr std::size_t mtu = 4000;
constexpr unsigned frames_per_loss = 100;
constexpr MacAddress any_mac{2, 0, 0, 0, 0, 1};

}  // namespace

Wire::Wire() : waiting_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Wire::put(std::vector<Frame> frames) {
    const std::lock_guard lock{mutex_};
    if (frames_.empty() && !frames.empty()) ::eventfd_write(waiting_.get(), 1);
    for (Frame& frame : frames) {
        if (frames_.size() < max_queued_frames) frames_.push_back(std::move(frame));
    }
}

std::vector<Wire::Frame> Wire::take_burst() {
    const std::lock_guard lock{mutex_};
    std::vector<Frame> burst;
    for (; !frames_.empty() && burst.size() < engine::max_burst; frames_.pop_front()) {
        burst.push_back(std::move(frames_.front()));
    }
    if (eventfd_t count = 0; frames_.empty() && !burst.empty()) ::eventfd_read(waiting_.get(), &count);
    return burst;
}

MemoryPort::MemoryPort(std::string device, const Cabling& cabling)
    : device_(std::move(device)), cabling_(cabling), random_(cabling.here.value) {}

engine::PortState MemoryPort::refresh(Instant /*now*/) {
    ++calls_;
    return {.device = device_,
            .driver = "memory",
            .up = true,
            .address = cabling_.here,
            .mtu = mtu,
            .link_speed = Rate::gigabits(1)};
}

std::span<const engine::Datagram> MemoryPort::receive() {
    ++calls_;
    received_ = cabling_.in.take_burst();
    datagrams_.clear();
    for (const Wire::Frame& frame : received_) {
        datagrams_.push_back({.payload = frame, .source = {cabling_.there, any_mac}});
    }
    return datagrams_;
}

std::size_t MemoryPort::room() {
    ++calls_;
    return engine::max_burst - appended_.size();
}

std::span<std::byte> MemoryPort::append(const Neighbour& /*to*/, std::size_t size) {
    ++calls_;
    return appended_.emplace_back(size);
}

void MemoryPort::flush() {
    ++calls_;
    if (appended_.empty()) return;
    note_sender();
    const auto is_lost = [&](const Wire::Frame&) { return random_() % frames_per_loss == 0; };
    lost_frames_.fetch_add(std::erase_if(appended_, is_lost), std::memory_order_relaxed);
    cabling_.out.put(std::exchange(appended_, {}));
}

std::optional<int> MemoryPort::descriptor() const {
    ++calls_;
    return cabling_.in.descriptor();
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
