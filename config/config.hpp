#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.hpp"
#include "base/time.hpp"

namespace braid::config {

inline constexpr std::string_view default_file = "/etc/braid/braid.yaml";

inline constexpr std::size_t max_ports = 32;
inline constexpr std::size_t min_mtu = 576;
inline constexpr std::size_t max_mtu = 9216;

/// What `auto` stands for has been decided by the time a file is read.
enum class Driver : std::uint8_t { af_packet, vdev };

struct Port {
    std::string device;  ///< An interface's name, or a DPDK virtual device with its arguments.
    Driver driver = Driver::af_packet;
    std::optional<Ipv4Address> address;
    std::optional<std::size_t> mtu;

    /// The device without its arguments: what logs, status and commands call this port.
    [[nodiscard]] std::string name() const { return device.substr(0, device.find(',')); }
};

enum class Idle : std::uint8_t { sleep, poll };

struct Cores {
    std::vector<unsigned> cpus;  ///< Empty if workers are not pinned.
    std::size_t min = 1;
    std::size_t max = 1;
    Idle idle = Idle::sleep;
};

struct Config {
    std::string name;
    std::filesystem::path run_dir = "/run/braid";
    std::vector<Port> ports;
    std::vector<Ipv4Address> peers;
    Cores cores;
    Duration peer_timeout = 30s;
};

/// Reads "file:line: key: what is wrong, and the fix".
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// Looks at no device. `file_name` is for messages; `host_name` supplies the default name. Throws Error.
Config parse(const std::string& text, std::string_view file_name, std::string_view host_name);

/// Throws Error.
Config load(const std::filesystem::path& file);

}  // namespace braid::config
