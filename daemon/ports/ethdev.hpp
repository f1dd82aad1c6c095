#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string>

#include "base/address.hpp"
#include "base/rate.hpp"
#include "daemon/ports/dpdk_types.hpp"

namespace braid::ports {

/// A DPDK virtual Ethernet device with one queue each way. Calls that can fail throw std::runtime_error.
class Ethdev {
public:
    static constexpr std::uint16_t ring_descriptors = 256;

    struct Link {
        bool up = false;
        Rate speed;
    };

    /// `device` is a name with its arguments. It is made and configured, but not started.
    Ethdev(const std::string& device, std::size_t mtu, rte_mempool& pool, std::mutex& device_mutex);
    Ethdev(const Ethdev&) = delete;
    Ethdev& operator=(const Ethdev&) = delete;
    ~Ethdev();

    void enable_promiscuous();
    void start();
    void stop();

    [[nodiscard]] bool started() const { return started_; }
    [[nodiscard]] std::uint16_t id() const { return id_; }
    [[nodiscard]] MacAddress mac() const;
    [[nodiscard]] Link link() const;

private:
    void configure(std::size_t mtu, rte_mempool& pool);
    void remove();

    std::mutex& device_mutex_;
    std::string name_;
    std::uint16_t id_ = 0;
    bool started_ = false;
};

}  // namespace braid::ports
