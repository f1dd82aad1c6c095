#include "tests/threads/switch.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <iterator>

#include "daemon/worker/port.hpp"

namespace braid::thread_test {
namespace {

constexpr std::size_t max_queued_frames = 512;

}  // namespace

Wire::Wire() : waiting_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Wire::put(std::vector<Frame> frames) {
    const std::lock_guard lock{mutex_};
    if (frames_.empty() && !frames.empty()) ::eventfd_write(waiting_.get(), 1);
    for (Frame& frame : frames) {
        if (frames_.size() < max_queued_frames) frames_.push_back(std::move(frame));
    }
}

std::vector<Frame> Wire::take_burst() {
    const std::lock_guard lock{mutex_};
    std::vector<Frame> burst;
    for (; !frames_.empty() && burst.size() < engine::max_burst; frames_.pop_front()) {
        burst.push_back(std::move(frames_.front()));
    }
    if (eventfd_t count = 0; frames_.empty() && !burst.empty()) ::eventfd_read(waiting_.get(), &count);
    return burst;
}

Wire& Switch::plug_in(Ipv4Address port) {
    const std::lock_guard lock{mutex_};
    Socket& socket = sockets_.emplace_back();
    socket.port = port;
    return socket.wire;
}

void Switch::set_groups(Ipv4Address port, std::span<const Ipv4Address> groups) {
    const std::lock_guard lock{mutex_};
    std::ranges::find(sockets_, port, &Socket::port)->groups.assign(groups.begin(), groups.end());
}

void Switch::forward(const std::vector<Frame>& frames) {
    std::vector<std::pair<Wire*, std::vector<Frame>>> deliveries;
    {
        const std::lock_guard lock{mutex_};
        for (Socket& socket : sockets_) {
            std::vector<Frame> copies;
            std::ranges::copy_if(frames, std::back_inserter(copies),
                                 [&](const Frame& frame) { return reaches(frame, socket); });
            if (!copies.empty()) deliveries.emplace_back(&socket.wire, std::move(copies));
        }
    }
    for (auto& [wire, copies] : deliveries) wire->put(std::move(copies));
}

void Switch::carry_multicast(bool carried) {
    const std::lock_guard lock{mutex_};
    carries_multicast_ = carried;
}

void Switch::separate(Ipv4Address one, Ipv4Address other) {
    const std::lock_guard lock{mutex_};
    separated_.insert({{one.value, other.value}, {other.value, one.value}});
}

bool Switch::reaches(const Frame& frame, const Socket& socket) const {
    if (frame.from == socket.port || separated_.contains({frame.from.value, socket.port.value})) return false;
    if (is_multicast(frame.to)) return carries_multicast_ && std::ranges::count(socket.groups, frame.to) > 0;
    return frame.to == socket.port || frame.to == everyone.address;
}

}  // namespace braid::thread_test
