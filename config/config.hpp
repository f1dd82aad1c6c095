#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.hpp"
#include "base/secret.hpp"
#include "base/time.hpp"
#include "config/core_range.hpp"
#include "config/error.hpp"
#include "config/machine.hpp"
#include "config/values.hpp"
#include "sched/rules.hpp"

namespace braid::config {

inline constexpr std::string_view default_file = "/etc/braid/braid.yaml";

inline constexpr std::size_t max_lanes = 32;  ///< Of all ports together.
inline constexpr std::size_t max_lanes_per_port = 8;
inline constexpr std::size_t min_mtu = 576;
inline constexpr std::size_t max_mtu = 9216;
/// For Thunderbolt, whose links carry more. A larger packet would be a burst by itself.
inline constexpr std::size_t max_udp_mtu = 16384;
/// A frame must fit in a page, less the 256 bytes that the kernel keeps.
inline constexpr std::size_t max_xdp_mtu = 3826;

/// `automatic` is left only for an interface, whose driver depends on how the daemon finds it.
enum class Driver : std::uint8_t { automatic, pci, af_xdp, af_packet, vdev, udp };

struct Port {
    /// An interface, a full PCI address in lower case, or a DPDK vdev with its arguments.
    std::string device;
    Driver driver = Driver::automatic;
    std::optional<Ipv4Address> address;
    unsigned prefix_length = 32;         ///< Of the address's subnet.
    std::optional<Ipv4Address> gateway;  ///< Only for `pci` and `vdev`: the kernel routes for others.
    std::optional<std::size_t> mtu;
    std::size_t lanes = 1;
    bool offload = true;  ///< Segmentation and merging under `udp`; checksums under `pci` and `vdev`.

    /// The device without its arguments: what logs, status and commands call this port.
    [[nodiscard]] std::string name() const { return device.substr(0, device.find(',')); }

    bool operator==(const Port&) const = default;
};

std::size_t lane_count(std::span<const Port> ports);

enum class Idle : std::uint8_t { sleep, poll };

struct Cores {
    std::vector<unsigned> cpus;  ///< Empty if workers are not pinned.
    sched::CoreRange range;
    Idle idle = Idle::sleep;
};

/// `own`: the daemon keeps its key in `state_dir`. `none`: the cluster is open.
enum class KeySource : std::uint8_t { own, file, none };

struct Config {
    std::string name;
    std::filesystem::path run_dir = "/run/braid";
    std::filesystem::path state_dir;  ///< Empty if the user has no home, and the file names none.
    std::vector<Port> ports;
    std::vector<Ipv4Address> peers;
    Cores cores;
    Duration peer_timeout = 150s;
    sched::Rules rules;
    std::optional<std::string> metrics;  ///< Such as "127.0.0.1:9464".
    KeySource key_source = KeySource::own;
    std::optional<std::filesystem::path> key_file;  ///< With KeySource::file.
    std::vector<Secret> keys;                       ///< That file's, and only from load_with_keys().
};

CoreRoom core_room(const Config& config, const Machine& machine);

/// Looks at no device or file. `file_name` is for messages, and a relative `key_file` or `state_dir` is
/// beside it. Throws Error.
Config parse(const std::string& text, std::string_view file_name, const Machine& machine);

/// Throws Error.
Config load(const std::filesystem::path& file, const Machine& machine);

/// load(), and the keys of its `key_file`. Throws Error.
Config load_with_keys(const std::filesystem::path& file, const Machine& machine);

}  // namespace braid::config
