#include "netlink/links.hpp"

#include <net/if.h>
#include <net/if_arp.h>

#include <linux/rtnetlink.h>

#include <algorithm>
#include <cstring>

namespace braid::netlink {
namespace {

std::vector<std::byte> copy_of(std::span<const std::byte> bytes) {
    return {bytes.begin(), bytes.end()};
}

Link parse_link(const nlmsghdr& message) {
    const auto& fixed = fixed_part<ifinfomsg>(message);
    const Attributes attributes{message, sizeof fixed};
    Link link{
        .index = fixed.ifi_index,
        .name = attributes.text(IFLA_IFNAME),
        .kind = Attributes{attributes.find(IFLA_LINKINFO)}.text(IFLA_INFO_KIND),
        .mac = copy_of(attributes.bytes(IFLA_ADDRESS)),
        .permanent_mac = copy_of(attributes.bytes(IFLA_PERM_ADDRESS)),
        .ethernet = fixed.ifi_type == ARPHRD_ETHER,
        .enabled = (fixed.ifi_flags & IFF_UP) != 0,
        .carrier = (fixed.ifi_flags & IFF_RUNNING) != 0,
        .master = static_cast<int>(attributes.number(IFLA_MASTER)),
        .mtu = attributes.number(IFLA_MTU),
        .max_mtu = attributes.number(IFLA_MAX_MTU),
    };
    // A veth names its other end here, and a parent in another namespace has an index of that one's.
    if (link.kind != "veth" && !attributes.find(IFLA_LINK_NETNSID))
        link.parent = static_cast<int>(attributes.number(IFLA_LINK));
    const Attributes properties{attributes.find(IFLA_PROP_LIST)};
    for (const nlattr* name : properties.all()) link.other_names.emplace_back(mnl_attr_get_str(name));
    return link;
}

}  // namespace

std::optional<std::vector<Link>> read_links(Socket& kernel) {
    std::vector<Link> links;
    const auto read_link = [&](const nlmsghdr& message) { links.push_back(parse_link(message)); };
    const auto read_route = [&](const nlmsghdr& message) {
        const auto& route = fixed_part<rtmsg>(message);
        if (route.rtm_dst_len != 0 || route.rtm_type != RTN_UNICAST) return;
        for (const int exit : exits_of(message)) {
            const auto link = std::ranges::find(links, exit, &Link::index);
            if (link != links.end()) link->default_route = true;
        }
    };
    if (!kernel.ask(kernel.begin(RTM_GETLINK, NLM_F_DUMP, ifinfomsg{}), read_link) ||
        !kernel.ask(kernel.begin(RTM_GETROUTE, NLM_F_DUMP, rtmsg{}), read_route))
        return std::nullopt;
    return links;
}

std::vector<int> exits_of(const nlmsghdr& route) {
    const Attributes attributes{route, sizeof(rtmsg)};
    std::vector<int> exits{static_cast<int>(attributes.number(RTA_OIF))};
    for (auto hops = attributes.bytes(RTA_MULTIPATH); hops.size() >= sizeof(rtnexthop);) {
        rtnexthop hop{};
        std::memcpy(&hop, hops.data(), sizeof hop);
        exits.push_back(hop.rtnh_ifindex);
        hops = hops.subspan(std::clamp<std::size_t>(RTNH_ALIGN(hop.rtnh_len), sizeof hop, hops.size()));
    }
    return exits;
}

}  // namespace braid::netlink
