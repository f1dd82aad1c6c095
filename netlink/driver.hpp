// What an interface's driver tells only by ioctl.
#pragma once

#include <string>

namespace braid::netlink {

struct Driver {
    std::string name;
    std::string bus_address;
    bool wireless = false;
};

/// `socket` is any of the interface's network namespace. What the driver does not answer stays empty.
Driver ask_driver(int socket, const std::string& interface);

/// Fills in `question`, one of the kernel's ethtool structures. False if the driver has no answer.
bool ask_ethtool(int socket, const std::string& interface, void* question);

}  // namespace braid::netlink
