// The kernel's network interfaces. Asked through sockets, since /sys may show another network namespace.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "base/rate.hpp"
#include "ipc/descriptor.hpp"

namespace braid::ports {

struct Interface {
    int index = 0;  ///< New when an interface is deleted and made again.
    bool ethernet = false;
    bool enabled = false;
    bool carrier = false;
    bool promiscuous = false;
    bool computes_checksums = false;  ///< Of what it sends.
    MacAddress mac{};
    std::optional<Ipv4Address> address;
    std::size_t mtu = 0;
    Rate speed;  ///< Zero if unknown.
    std::size_t receive_queues = 1;
    std::size_t transmit_queues = 1;
};

std::vector<std::string> interface_names();

/// Follows the interface that has a given name.
class InterfaceWatch {
public:
    /// Throws std::runtime_error.
    explicit InterfaceWatch(std::string name);

    /// Empty while there is no such interface. Asks the kernel again only once that has announced a change,
    /// since asking can wait for a lock that all of the machine's network configuration shares.
    const std::optional<Interface>& current();
    void ask_again() { interface_ = query(); }

    /// Readable from an announcement until the next current().
    [[nodiscard]] int descriptor() const { return announcements_.get(); }

private:
    bool change_announced();
    [[nodiscard]] std::optional<Interface> query() const;

    std::string name_;
    ipc::Descriptor announcements_;
    ipc::Descriptor queries_;
    std::optional<Interface> interface_;
};

}  // namespace braid::ports
