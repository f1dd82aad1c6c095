#pragma once

#include <deque>
#include <list>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "base/address.hpp"
#include "ipc/descriptor.hpp"

namespace braid::thread_test {

struct Frame {
    Ipv4Address from;
    Ipv4Address to;
    std::vector<std::byte> payload;
};

/// The way to one port, with a finite queue. Any thread may call.
class Wire {
public:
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

/// Gives a group's frames only to the ports that have joined it. Any thread may call.
class Switch {
public:
    Wire& plug_in(Ipv4Address port);
    void set_groups(Ipv4Address port, std::span<const Ipv4Address> groups);
    void forward(const std::vector<Frame>& frames);

    void carry_multicast(bool carried);
    /// The two ports, plugged in or not yet, do not hear each other.
    void separate(Ipv4Address one, Ipv4Address other);

private:
    struct Socket {
        Ipv4Address port;
        std::vector<Ipv4Address> groups;
        Wire wire;
    };

    [[nodiscard]] bool reaches(const Frame& frame, const Socket& socket) const;

    std::mutex mutex_;
    std::list<Socket> sockets_;
    std::set<std::pair<std::uint32_t, std::uint32_t>> separated_;
    bool carries_multicast_ = true;
};

}  // namespace braid::thread_test
