#include "config/config.hpp"

#include <fmt/format.h>
#include <net/if.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "config/field.hpp"
#include "config/key_file.hpp"
#include "config/sharing.hpp"
#include "config/values.hpp"

namespace braid::config {
namespace {

constexpr std::size_t max_name_bytes = 63;
constexpr std::size_t max_file_bytes = 1 << 20;
constexpr Duration min_peer_timeout = 100ms;
constexpr Duration max_peer_timeout = 24h;

using Section = Field::Section;

/// Clients name a host by its name or by its address, so the one must not look like the other.
bool is_host_name(std::string_view name) {
    const auto allowed = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
    };
    return !name.empty() && name.size() <= max_name_bytes && std::ranges::all_of(name, allowed) &&
           !Ipv4Address::parse(name);
}

std::string read_name(const Field& field) {
    if (!is_host_name(field.text())) {
        field.refuse(
            fmt::format("\"{}\" is not a host name: use up to {} letters, digits, '-', '_' and '.', "
                        "and not an address",
                        field.text(), max_name_bytes));
    }
    return field.text();
}

/// With its domain, which may be all that sets "gpu.a.lab" apart from "gpu.b.lab".
std::string default_name(const Field& document, std::string_view host_name) {
    const std::string_view whole = host_name.substr(0, host_name.find_last_not_of('.') + 1);
    const std::string_view name = is_host_name(whole) ? whole : whole.substr(0, whole.find('.'));
    if (!is_host_name(name)) {
        document.refuse(
            fmt::format("the host name \"{}\" cannot name this daemon: add \"name:\"", host_name));
    }
    return std::string{name};
}

std::filesystem::path read_path(const Field& field) {
    if (field.text().starts_with('~')) field.refuse("\"~\" is not expanded: write the whole path");
    return field.text();
}

void read_key_file(const Field& document, std::string_view file_name, Config& config) {
    const Section section = document.named_entries({});
    const Field* field = find(section, "key_file");
    if (!field) return;
    // Elsewhere an empty value is the default. Here a template's unset variable would cut the host off.
    if (field->empty())
        field->refuse("names no file: give the key's, or remove this line for the daemon's own key");
    if (field->text().starts_with(key_prefix) && field->text().find(':') != std::string::npos) {
        field->refuse("this is a key itself: put it in a file of its own, and name that");
    }
    config.key_source = field->text() == "none" ? KeySource::none : KeySource::file;
    if (config.key_source == KeySource::file)
        config.key_file = std::filesystem::path{file_name}.parent_path() / read_path(*field);
}

Ipv4Address read_address(const Field& field) {
    const auto address = parse_host_address(field.text());
    if (!address) {
        field.refuse(fmt::format("\"{}\" is not one host's IPv4 address, such as 10.1.0.1", field.text()));
    }
    return *address;
}

Driver read_driver(const Field* field, std::string_view device) {
    const std::string driver =
        field ? field->choice({"auto", "pci", "af_xdp", "af_packet", "vdev", "udp"}) : "auto";
    if (is_pci_address(device)) {
        if (driver == "auto" || driver == "pci") return Driver::pci;
        field->refuse(fmt::format("{} cannot drive the PCI address {}: use pci, or name the NIC's interface",
                                  driver, device));
    }
    if (driver == "pci") {
        field->refuse(fmt::format(
            "pci needs a PCI address, such as 0000:04:00.1, not \"{}\": \"braid doctor\" shows each NIC's",
            device));
    }
    if (driver == "af_xdp") return Driver::af_xdp;
    if (driver == "af_packet") return Driver::af_packet;
    if (driver == "udp") return Driver::udp;
    return driver == "vdev" || device.starts_with("net_") ? Driver::vdev : Driver::automatic;
}

bool stays_with_kernel(Driver driver) {
    return driver != Driver::pci && driver != Driver::vdev;
}

void check_device(const Field& field, const Port& port) {
    const std::string name = port.name();
    if (name.find('=') != std::string::npos) {
        field.refuse(fmt::format("\"{}\" is not a device: put a vdev and its arguments in quotes", name));
    }
    if (stays_with_kernel(port.driver) &&
        (name.size() >= IFNAMSIZ || port.device.find_first_of(",/: \t\n") != std::string::npos)) {
        field.refuse(
            fmt::format("\"{}\" cannot be an interface's name: give each port its own \"- \" line, "
                        "with a name that \"ip link\" shows",
                        port.device));
    }
}

Ipv4Address read_gateway(const Field& field, const Port& port) {
    if (stays_with_kernel(port.driver))
        field.refuse("this port follows the kernel's routes: use \"ip route add\"");
    const Ipv4Address gateway = read_address(field);
    if (!port.address || gateway == port.address ||
        !in_one_subnet(gateway, *port.address, port.prefix_length)) {
        field.refuse(
            fmt::format("{} is not another host in this port's subnet: give the port an address such as "
                        "10.1.0.2/24, and a gateway such as 10.1.0.1",
                        field.text()));
    }
    return gateway;
}

std::size_t read_lanes(const Field& field, const Port& port) {
    const std::size_t lanes = field.count(1, max_lanes_per_port);
    if (lanes > 1 && port.driver == Driver::af_packet)
        field.refuse("af_packet has one lane: use udp, af_xdp or pci");
    return lanes;
}

std::size_t read_mtu(const Field& field, const Port& port) {
    const bool may_be_udp = port.driver == Driver::udp || port.driver == Driver::automatic;
    return field.count(min_mtu, may_be_udp ? max_udp_mtu : max_mtu);
}

/// Tools that rewrite YAML turn "off" into "false".
bool read_switch(const Field& field) {
    const std::string word = field.choice({"on", "off", "true", "false"});
    return word == "on" || word == "true";
}

void check_driver_is_built(const Field& field, const Port& port, Features features) {
    if (port.driver == Driver::af_xdp && !features.xdp) {
        field.refuse(
            "this Braid was built without af_xdp: use udp, or install libxdp and clang and build again");
    }
    if (features.dpdk) return;
    const auto refuse = [&](std::string_view driver, std::string_view instead) {
        field.refuse(
            fmt::format("{} needs DPDK, which this Braid was built without: {}, or build with -Ddpdk=enabled",
                        driver, instead));
    };
    if (port.driver == Driver::pci) refuse("the pci driver", "name the NIC's interface");
    if (port.driver == Driver::vdev) refuse("a vdev", "name an interface, with \"driver: udp\"");
    if (port.driver == Driver::af_packet) refuse("af_packet", "use udp");
}

Port read_port(const Field& field, Features features) {
    const Section section =
        field.is_section()
            ? field.entries({"device", "driver", "address", "gateway", "mtu", "lanes", "offload"})
            : Section{{"device", field}};
    const Field* device = find(section, "device");
    if (!device) field.refuse("this port has no \"device\"");

    Port port{.device = device->text()};
    const Field* driver = find(section, "driver");
    port.driver = read_driver(driver, port.device);
    check_driver_is_built(driver ? *driver : *device, port, features);
    if (port.driver == Driver::pci) port.device = full_pci_address(port.device);
    check_device(*device, port);
    if (const Field* address = find(section, "address")) {
        port.address = read_address(*address);
        port.prefix_length = prefix_length_of(address->text());
    }
    if (const Field* gateway = find(section, "gateway")) port.gateway = read_gateway(*gateway, port);
    if (const Field* mtu = find(section, "mtu")) port.mtu = read_mtu(*mtu, port);
    if (const Field* lanes = find(section, "lanes")) port.lanes = read_lanes(*lanes, port);
    if (const Field* offload = find(section, "offload")) port.offload = read_switch(*offload);
    return port;
}

std::vector<Port> read_ports(const Field& field, Features features) {
    const std::vector<Field> items = field.items();
    if (items.size() > max_lanes) field.refuse(fmt::format("more than {} ports", max_lanes));

    std::vector<Port> ports;
    for (const Field& item : items) {
        Port port = read_port(item, features);
        for (std::size_t earlier = 0; earlier < ports.size(); ++earlier) {
            const int line = items[earlier].line();
            if (ports[earlier].name() == port.name()) {
                item.refuse(fmt::format("{} is repeated: it is already on line {}", port.name(), line));
            }
            if (port.address && ports[earlier].address == port.address) {
                item.refuse(fmt::format("{} is already the address of the port on line {}",
                                        port.address->to_string(), line));
            }
        }
        ports.push_back(std::move(port));
        if (lane_count(ports) > max_lanes) item.refuse(fmt::format("more than {} lanes in all", max_lanes));
    }
    return ports;
}

std::string read_metrics(const Field& field, Features features) {
    if (!features.metrics) {
        field.refuse(
            "this Braid was built without prometheus-cpp: remove this line and read \"braid status --json\", "
            "or "
            "install that library and build again");
    }
    return field.read(parse_listen_address);
}

std::vector<Ipv4Address> read_peers(const Field& field) {
    std::vector<Ipv4Address> peers;
    for (const Field& item : field.items()) {
        const Ipv4Address address = read_address(item);
        if (std::ranges::find(peers, address) == peers.end()) peers.push_back(address);
    }
    return peers;
}

std::vector<unsigned> read_cpus(const Field& field) {
    std::vector<unsigned> cpus;
    for (const Field& item : field.items()) {
        const auto listed = parse_cpu_list(item.text());
        if (!listed)
            item.refuse(fmt::format("\"{}\" is not a CPU's number, or a range such as 2-5", item.text()));
        for (const unsigned cpu : *listed) {
            if (std::ranges::find(cpus, cpu) != cpus.end())
                item.refuse(fmt::format("CPU {} is repeated", cpu));
            cpus.push_back(cpu);
        }
    }
    return cpus;
}

sched::CoreRange read_core_range(const Section& section, const CoreRoom& room) {
    const Field* min = find(section, "min");
    const Field* max = find(section, "max");
    sched::CoreRange range;
    if (min) range.min = min->count(1, max_core_count);
    range.max = max ? max->count(1, max_core_count) : default_max(range.min, room);
    if (!min) return range;

    if (range.min > range.max) {
        min->refuse(fmt::format("{} is above cores.max, which is {}", range.min, range.max));
    }
    if (const auto obstacle = obstacle_to(range.min, room)) min->refuse(*obstacle);
    return range;
}

/// The range depends on the ports, which must have been read.
void read_cores(const Field* field, const Machine& machine, Config& config) {
    const Section section = field ? field->entries({"cpus", "min", "max", "idle"}) : Section{};
    if (const Field* cpus = find(section, "cpus")) config.cores.cpus = read_cpus(*cpus);
    config.cores.range = read_core_range(section, core_room(config, machine));
    if (const Field* idle = find(section, "idle")) {
        config.cores.idle = idle->choice({"sleep", "poll"}) == "poll" ? Idle::poll : Idle::sleep;
    }
}

Duration read_peer_timeout(const Field& field) {
    const auto timeout = parse_duration(field.text());
    if (!timeout || *timeout < min_peer_timeout || *timeout > max_peer_timeout) {
        field.refuse(fmt::format("\"{}\" is not a time from {}ms to {}h, such as 30s, 500ms or 2m",
                                 field.text(), min_peer_timeout / 1ms, max_peer_timeout / 1h));
    }
    return *timeout;
}

std::string read_file(const std::filesystem::path& file) {
    std::string text(max_file_bytes + 1, '\0');
    std::ifstream stream{file, std::ios::binary};
    stream.read(text.data(), std::ssize(text));
    if (stream.good()) throw Error{file.string() + ": too large to be a configuration file"};
    if (!stream.eof()) {
        throw Error{fmt::format("cannot read {}: {}", file.string(), std::generic_category().message(errno))};
    }
    text.resize(static_cast<std::size_t>(stream.gcount()));
    return text;
}

}  // namespace

std::size_t lane_count(std::span<const Port> ports) {
    std::size_t lanes = 0;
    for (const Port& port : ports) lanes += port.lanes;
    return lanes;
}

CoreRoom core_room(const Config& config, const Machine& machine) {
    const bool listed = !config.cores.cpus.empty();
    return {.lanes = lane_count(config.ports),
            .cpus = listed ? config.cores.cpus.size() : machine.allowed_cpus.size(),
            .cpus_listed = listed};
}

Config parse(const std::string& text, std::string_view file_name, const Machine& machine) {
    const Field document = Field::document(text, file_name);
    const Section section = document.entries({"name", "run_dir", "state_dir", "ports", "peers", "cores",
                                              "peer_timeout", "apps", "users", "key_file", "metrics"});

    Config config;
    const Field* name = find(section, "name");
    config.name = name ? read_name(*name) : default_name(document, machine.host_name);
    if (const Field* run_dir = find(section, "run_dir")) config.run_dir = read_path(*run_dir);
    const Field* state_dir = find(section, "state_dir");
    config.state_dir = state_dir ? std::filesystem::path{file_name}.parent_path() / read_path(*state_dir)
                                 : machine.state_dir;
    if (const Field* ports = find(section, "ports")) config.ports = read_ports(*ports, machine.features);
    if (const Field* peers = find(section, "peers")) config.peers = read_peers(*peers);
    if (const Field* timeout = find(section, "peer_timeout"))
        config.peer_timeout = read_peer_timeout(*timeout);
    if (config.ports.empty()) document.refuse("ports: at least one is required, as in \"ports: [enp3s0]\"");
    read_cores(find(section, "cores"), machine, config);
    if (const Field* apps = find(section, "apps")) config.rules.applications = read_apps(*apps, machine);
    if (const Field* users = find(section, "users")) config.rules.users = read_users(*users, machine);
    if (const Field* metrics = find(section, "metrics"))
        config.metrics = read_metrics(*metrics, machine.features);
    read_key_file(document, file_name, config);
    return config;
}

Config load(const std::filesystem::path& file, const Machine& machine) {
    return parse(read_file(file), file.string(), machine);
}

Config load_with_keys(const std::filesystem::path& file, const Machine& machine) {
    Config config = load(file, machine);
    if (config.key_file) config.keys = read_keys(*config.key_file);
    const std::filesystem::path file_named_none = file.parent_path() / "none";
    if (std::error_code ignored;
        config.key_source == KeySource::none && std::filesystem::is_regular_file(file_named_none, ignored)) {
        throw Error{fmt::format(
            R"({}: key_file: "none" opens the cluster, but {} is a file: write "./none" to use it, or remove it)",
            file.string(), file_named_none.string())};
    }
    return config;
}

}  // namespace braid::config
