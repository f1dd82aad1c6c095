#include "daemon/control/kernel_links.hpp"

#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <linux/ethtool.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <linux/wireless.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <functional>
#include <map>
#include <string_view>

namespace braid::control {
namespace {

using Attributes = std::multimap<int, std::string_view>;

/// The kernel fills no more than this at once.
constexpr std::size_t dump_bytes = 32 * 1024;

/// What is cut short reads as zeros.
template <class Value>
Value read(std::string_view bytes) {
    Value value{};
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
}

std::string_view after(std::string_view bytes, std::size_t size) {
    return bytes.substr(std::min<std::size_t>(NLMSG_ALIGN(size), bytes.size()));
}

Attributes attributes_in(std::string_view bytes) {
    Attributes all;
    for (auto head = read<rtattr>(bytes); head.rta_len >= sizeof head; head = read<rtattr>(bytes)) {
        all.emplace(head.rta_type & NLA_TYPE_MASK, after(bytes.substr(0, head.rta_len), sizeof head));
        bytes = after(bytes, head.rta_len);
    }
    return all;
}

std::string_view value_of(const Attributes& attributes, int type) {
    const auto found = attributes.find(type);
    return found == attributes.end() ? std::string_view{} : found->second;
}

std::string text_in(std::string_view bytes) {
    return std::string{bytes.substr(0, bytes.find('\0'))};
}

ipc::Descriptor netlink_socket() {
    return ipc::Descriptor{::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE)};
}

/// False if it failed, or the kernel's list changed meanwhile.
template <class Fixed>
bool dump(std::uint16_t type, const std::function<void(const Fixed&, const Attributes&)>& take) {
    struct Request {
        nlmsghdr head;
        Fixed fixed;
    };
    const Request request{.head = {.nlmsg_len = sizeof(Request),
                                   .nlmsg_type = type,
                                   .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP}};
    const ipc::Descriptor socket = netlink_socket();
    if (::send(socket.get(), &request, sizeof request, 0) < 0) return false;
    for (std::string buffer(dump_bytes, '\0');;) {
        const ssize_t size = ::recv(socket.get(), buffer.data(), buffer.size(), 0);
        if (size <= 0) return false;
        std::string_view bytes{buffer.data(), static_cast<std::size_t>(size)};
        for (auto head = read<nlmsghdr>(bytes); head.nlmsg_len >= sizeof head; head = read<nlmsghdr>(bytes)) {
            if (head.nlmsg_type == NLMSG_ERROR || (head.nlmsg_flags & NLM_F_DUMP_INTR) != 0) return false;
            if (head.nlmsg_type == NLMSG_DONE) return true;
            const std::string_view body = after(bytes.substr(0, head.nlmsg_len), sizeof head);
            take(read<Fixed>(body), attributes_in(after(body, sizeof(Fixed))));
            bytes = after(bytes, head.nlmsg_len);
        }
    }
}

KernelLink parse_link(const ifinfomsg& fixed, const Attributes& attributes) {
    KernelLink link{
        .index = fixed.ifi_index,
        .name = text_in(value_of(attributes, IFLA_IFNAME)),
        .kind = text_in(value_of(attributes_in(value_of(attributes, IFLA_LINKINFO)), IFLA_INFO_KIND)),
        .ethernet = fixed.ifi_type == ARPHRD_ETHER,
        .carrier = (fixed.ifi_flags & IFF_RUNNING) != 0,
        .master = read<int>(value_of(attributes, IFLA_MASTER))};
    // A veth names its other end here, and a parent in another namespace has an index of that one's.
    if (link.kind != "veth" && !attributes.contains(IFLA_LINK_NETNSID))
        link.parent = read<int>(value_of(attributes, IFLA_LINK));
    for (const auto& [type, name] : attributes_in(value_of(attributes, IFLA_PROP_LIST)))
        link.other_names.push_back(text_in(name));
    return link;
}

void ask_driver(int socket, KernelLink& link) {
    ifreq request{};
    link.name.copy(request.ifr_name, IFNAMSIZ - 1);
    ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
    request.ifr_data = reinterpret_cast<char*>(&driver);
    if (::ioctl(socket, SIOCETHTOOL, &request) == 0 && driver.bus_info[0] != '\0')
        link.other_names.push_back(text_in({driver.bus_info, sizeof driver.bus_info}));
    if (::ioctl(socket, SIOCGIWNAME, &request) == 0) link.ethernet = false;
}

std::optional<std::vector<KernelLink>> read_links() {
    std::vector<KernelLink> links;
    const auto take_link = [&](const ifinfomsg& fixed, const Attributes& attributes) {
        links.push_back(parse_link(fixed, attributes));
    };
    const auto take_route = [&](const rtmsg& route, const Attributes& attributes) {
        if (route.rtm_dst_len != 0 || route.rtm_type != RTN_UNICAST) return;
        const auto exit =
            std::ranges::find(links, read<int>(value_of(attributes, RTA_OIF)), &KernelLink::index);
        if (exit != links.end()) exit->default_route = true;
    };
    if (!dump<ifinfomsg>(RTM_GETLINK, take_link) || !dump<rtmsg>(RTM_GETROUTE, take_route))
        return std::nullopt;
    const ipc::Descriptor socket{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    for (KernelLink& link : links) {
        if (link.ethernet && link.kind.empty()) ask_driver(socket.get(), link);
    }
    return links;
}

}  // namespace

KernelLinks::KernelLinks() : announcements_(netlink_socket()) {
    const sockaddr_nl groups{.nl_family = AF_NETLINK,
                             .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE};
    if (::bind(announcements_.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups) != 0)
        announcements_ = {};
}

const std::vector<KernelLink>& KernelLinks::current() {
    // ENOBUFS stands for announcements that were lost.
    while (::recv(announcements_.get(), nullptr, 0, MSG_DONTWAIT) >= 0 || errno == ENOBUFS) outdated_ = true;
    if (!outdated_) return links_;
    if (std::optional<std::vector<KernelLink>> links = read_links()) {
        links_ = std::move(*links);
        outdated_ = !announcements_;
    }
    return links_;
}

}  // namespace braid::control
