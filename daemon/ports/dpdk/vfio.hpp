#pragma once

#include <filesystem>
#include <string>

namespace braid::ports {

struct VfioDevice {
    /// False in vfio's no-IOMMU mode, where the NIC works on physical addresses.
    bool behind_iommu = true;
};

/// Sees that the NIC at a PCI address is ready for DPDK, and changes nothing. `root` holds sys and dev.
/// Throws std::runtime_error, with the fix.
VfioDevice check_vfio_device(const std::string& address, const std::filesystem::path& root = "/");

}  // namespace braid::ports
