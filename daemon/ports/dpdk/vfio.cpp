#include "daemon/ports/dpdk/vfio.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/vfio.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <stdexcept>

#include "ipc/descriptor.hpp"

namespace braid::ports {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view network_class = "0x02";

template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    throw std::runtime_error{fmt::format(format, std::forward<Arguments>(arguments)...)};
}

// Each of these gives an empty string for what is not there.

std::string first_word(const fs::path& file) {
    std::string word;
    std::ifstream{file} >> word;
    return word;
}

std::string link_target(const fs::path& link) {
    std::error_code ignored;
    return fs::read_symlink(link, ignored).filename();
}

std::string first_entry(const fs::path& folder) {
    std::error_code ignored;
    const fs::directory_iterator entries{folder, ignored};
    return entries == fs::directory_iterator{} ? "" : entries->path().filename().string();
}

void check_driver(const std::string& address, const fs::path& device) {
    const std::string driver = link_target(device / "driver");
    if (driver == "vfio-pci") return;
    if (driver.empty()) refuse("bound to no driver: run \"braid bind {}\"", address);

    const std::string interface = first_entry(device / "net");
    const std::string use_interface =
        interface.empty() ? "name its interface" : "name its interface, " + interface;
    if (driver.starts_with("mlx"))
        refuse("DPDK cannot drive {} NICs through vfio: {}", driver, use_interface);
    refuse("bound to {}, not vfio-pci: run \"braid bind {}\", or {}", driver, address, use_interface);
}

ipc::Descriptor open_node(const std::string& address, const fs::path& node) {
    ipc::Descriptor descriptor{::open(node.c_str(), O_RDWR | O_CLOEXEC)};
    if (descriptor) return descriptor;
    const int error = errno;
    const std::string name = node.string();
    if (error == EACCES || error == EPERM) {
        refuse("no permission on {}: run braidd as root, or in the group braid after \"braid bind {}\"", name,
               address);
    }
    if (error == EBUSY) {
        refuse(
            "{} is in use, by another braidd, DPDK program or virtual machine: stop that, or name another "
            "NIC",
            name);
    }
    refuse("cannot open {} ({}): run \"braid bind {}\", and give a container /dev/vfio", name,
           std::strerror(error), address);
}

}  // namespace

VfioDevice check_vfio_device(const std::string& address, const fs::path& root) {
    const fs::path device = root / "sys/bus/pci/devices" / address;
    const std::string device_class = first_word(device / "class");
    if (device_class.empty()) refuse("no such PCI device: \"braid doctor\" lists this host's NICs");
    if (!device_class.starts_with(network_class))
        refuse("this PCI device is not a NIC: \"braid doctor\" lists those that are");
    check_driver(address, device);

    const std::string group = link_target(device / "iommu_group");
    const bool behind_iommu = first_word(device / "iommu_group/name") != "vfio-noiommu";
    open_node(address, root / "dev/vfio/vfio");
    const ipc::Descriptor node =
        open_node(address, root / "dev/vfio" / (behind_iommu ? group : "noiommu-" + group));

    vfio_group_status status{.argsz = sizeof status};
    if (::ioctl(node.get(), VFIO_GROUP_GET_STATUS, &status) == 0 &&
        (status.flags & VFIO_GROUP_FLAGS_VIABLE) == 0) {
        refuse("its IOMMU group, {}, holds a device that the kernel still drives: \"braid doctor\" names it",
               group);
    }
    return {behind_iommu};
}

}  // namespace braid::ports
