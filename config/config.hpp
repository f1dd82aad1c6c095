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
#include "config/core_range.hpp"
#include "config/machine.hpp"
#include "sched/rules.hpp"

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

    bool operator==(const Port&) const = default;
};

enum class Idle : std::uint8_t { sleep, poll };

struct Cores {
    std::vector<unsigned> cpus;  ///< Empty if workers are not pinned.
    sched::CoreRange range;
    Idle idle = Idle::sleep;
};

struct Config {
    std::string name;
    std::filesystem::path run_dir = "/run/braid";
    std::vector<Port> ports;
    std::vector<Ipv4Address> peers;
    Cores cores;
    Duration peer_timeout = 30s;
    sched::Rules rules;
    std::optional<std::string> metrics;  ///< Such as "127.0.0.1:9464".
};

CoreRoom core_room(const Config& config, const Machine& machine);

/// Reads "file:line: key: what is wrong, and the fix".
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// Looks at no device. `file_name` is for messages. Throws Error.
Config parse(const std::string& text, std::string_view file_name, const Machine& machine);

/// Throws Error.
Config load(const std::filesystem::path& file, const Machine& machine);

}  // namespace braid::config
