#include "daemon/control/kernel_links.hpp"

#include <sys/socket.h>

#include <linux/rtnetlink.h>

#include <cerrno>
#include <system_error>

#include "netlink/driver.hpp"

namespace braid::control {
namespace {

std::optional<std::vector<netlink::Link>> read_links_and_drivers() try {
    netlink::Socket kernel{NETLINK_ROUTE};
    auto links = netlink::read_links(kernel);
    if (!links) return std::nullopt;
    const ipc::Descriptor socket{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    for (netlink::Link& link : *links) {
        if (!link.ethernet || !link.kind.empty()) continue;
        const netlink::Driver driver = netlink::ask_driver(socket.get(), link.name);
        if (!driver.bus_address.empty()) link.other_names.push_back(driver.bus_address);
        link.ethernet = !driver.wireless;
    }
    return links;
} catch (const std::system_error&) {
    return std::nullopt;  // No descriptor is free.
}

}  // namespace

KernelLinks::KernelLinks() : announcements_(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)) {
    const sockaddr_nl groups{.nl_family = AF_NETLINK,
                             .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE};
    if (::bind(announcements_.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) != 0)
        announcements_ = {};
}

const std::vector<netlink::Link>& KernelLinks::current() {
    // ENOBUFS stands for announcements that were lost.
    while (::recv(announcements_.get(), nullptr, 0, MSG_DONTWAIT) >= 0 || errno == ENOBUFS) outdated_ = true;
    if (!outdated_) return links_;
    if (auto links = read_links_and_drivers()) {
        links_ = std::move(*links);
        outdated_ = !announcements_;
    }
    return links_;
}

}  // namespace braid::control
