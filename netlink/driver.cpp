#include "netlink/driver.hpp"

#include <net/if.h>
#include <sys/ioctl.h>

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <linux/wireless.h>

namespace braid::netlink {
namespace {

bool ask(int socket, unsigned long command, const std::string& interface, void* question) {
    ifreq request{};
    interface.copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_data = static_cast<char*>(question);
    return ::ioctl(socket, command, &request) == 0;
}

}  // namespace

Driver ask_driver(int socket, const std::string& interface) {
    ethtool_drvinfo answer{.cmd = ETHTOOL_GDRVINFO};
    ask_ethtool(socket, interface, &answer);
    return {.name = answer.driver,
            .bus_address = answer.bus_info,
            .wireless = ask(socket, SIOCGIWNAME, interface, nullptr)};
}

bool ask_ethtool(int socket, const std::string& interface, void* question) {
    return ask(socket, SIOCETHTOOL, interface, question);
}

}  // namespace braid::netlink
