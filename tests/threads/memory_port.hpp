#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "daemon/ports/device_port.hpp"
#include "ipc/descriptor.hpp"

namespace braid::thread_test {

/// One direction of a cable, with a finite queue. Any thread may call.
class Wire {
public:
    using Frame = std::vector<std::byte>;

    Wire();

    void put(std::vector<Frame> frames);
    std::vector<Frame> take_burst();

    /// Readable while frames wait.
    [[nodiscard]] int descriptor() const { return waiting_.get(); }

private:
    std::mutex mutex_;
    std::deque<Frame> frames_;
    ipc::Descriptor waiting_;
};

/// One end of a cable that loses some frames. Like a real port it has no lock of its own, and every call
/// writes to it, so ThreadSanitizer reports a worker that touches a port which it does not hold.
class MemoryPort final : public ports::DevicePort {
public:
    struct Cabling {
        Wire& in;
        Wire& out;
        Ipv4Address here;
        Ipv4Address there;
    };

    MemoryPort(std::string device, const Cabling& cabling);

    engine::PortState refresh(Instant now) override;
    std::span<const engine::Datagram> receive() override;
    std::size_t room() override;
    std::span<std::byte> append(const Neighbour& to, std::size_t size) override;
    void flush() override;

    [[nodiscard]] std::optional<int> descriptor() const override;
    [[nodiscard]] bool backlogged() const override;

    /// Any thread: how many different ones have sent on it, and how many frames it lost.
    [[nodiscard]] std::size_t sending_threads() const { return sending_threads_; }
    [[nodiscard]] std::uint64_t lost_frames() const { return lost_frames_; }

private:
    void note_sender();

    std::string device_;
    Cabling cabling_;
    std::minstd_rand random_;
    std::vector<Wire::Frame> appended_;
    std::vector<Wire::Frame> received_;
    std::vector<engine::Datagram> datagrams_;
    std::vector<std::thread::id> senders_;
    mutable std::uint64_t calls_ = 0;

    std::atomic<std::size_t> sending_threads_ = 0;
    std::atomic<std::uint64_t> lost_frames_ = 0;
};

}  // namespace braid::thread_test
