#pragma once

#include <vector>

#include "daemon/worker/port.hpp"

namespace braid::engine {

/// Hands a lane its own datagrams back, so that streams within a host need no NIC and no code of their own.
class LoopbackPort final : public Port {
public:
    PortState refresh(Instant /*now*/) override {
        return {.device = "loopback",
                .driver = "loopback",
                .up = true,
                .mtu = mtu,
                .link_speed = Rate::gigabits(400)};
    }

    std::span<const Datagram> receive() override {
        std::swap(filling_, delivered_);
        filling_.datagrams.clear();
        return delivered_.datagrams;
    }

    std::size_t room() override { return burst - filling_.datagrams.size(); }

    std::span<std::byte> append(const Neighbour& /*to*/, std::size_t size) override {
        const auto payload = std::span(filling_.bytes).subspan(filling_.datagrams.size() * mtu, size);
        filling_.datagrams.push_back({.payload = payload});
        return payload;
    }

    void flush() override {}

private:
    // Two batches of this size stay in a core's cache.
    static constexpr std::size_t mtu = 16 * kibibyte;
    static constexpr std::size_t burst = 12;

    struct Batch {
        std::vector<std::byte> bytes = std::vector<std::byte>(burst * mtu);
        std::vector<Datagram> datagrams;
    };

    Batch filling_;
    Batch delivered_;
};

}  // namespace braid::engine
