#include "cli/setup/doctor.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "cli/setup/first_config.hpp"
#include "cli/setup/keys.hpp"
#include "cli/setup/obstacles.hpp"

namespace braid::setup {
namespace {

std::optional<config::Config> read_config(const System& system, const Consultation& consultation,
                                          Diagnosis& diagnosis) {
    const std::filesystem::path& file = consultation.config_file;
    const bool usual = file == config::default_file;
    const auto report = [&](const char* state, Severity severity, const std::string& message,
                            const std::string& command, const std::string& advice) {
        diagnosis.config_state = state;
        diagnosis.findings.push_back({severity, "config", message, command, advice});
    };
    const int obstacle = ::access(system.locate(file).c_str(), R_OK) == 0 ? 0 : errno;
    if (obstacle == ENOENT) {
        report("missing", usual ? Severity::note : Severity::error, "there is no " + file.string(),
               usual ? "sudo braid init" : "braid init --output " + shell_word(file), "");
    } else if (obstacle == EACCES) {
        report("unreadable", Severity::note, "this user may not read " + file.string(), "",
               "run this with sudo");
    } else {
        try {
            diagnosis.config_state = "valid";
            return config::load(system.locate(file), consultation.machine);
        } catch (const config::Error& error) {
            report("invalid", Severity::error, error.what(), "",
                   "correct the file, or write a new one with \"braid init --force\"");
        }
    }
    return std::nullopt;
}

std::vector<config::Port> likely_ports(const System& system, const Inventory& inventory, Findings& findings) {
    try {
        return first_config(system, inventory, {}).ports;
    } catch (const std::runtime_error& error) {
        findings.push_back(
            {Severity::warning, "port", "\"braid init\" cannot choose the ports", "", error.what()});
        return {};
    }
}

/// A bound NIC's link is known only to the daemon that drives it.
void take_figures(const engine::PortState& port, std::vector<NicFacts>& nics) {
    const auto nic = std::ranges::find(nics, port.device, &NicFacts::name);
    if (nic == nics.end() || nic->state != "bound") return;
    nic->speed = port.link_speed;
    nic->mtu = port.mtu;
    if (!nic->ipv4_cidr.starts_with(port.address.to_string() + '/'))
        nic->ipv4_cidr = port.address.to_string();
}

void check_daemon(const System& system, const Consultation& consultation, Diagnosis& diagnosis) {
    engine::HostStatus status;
    try {
        status = consultation.ask_daemon(diagnosis.run_dir);
    } catch (const std::runtime_error& error) {
        if (diagnosis.config_state != "valid") return;
        diagnosis.findings.push_back(
            {Severity::warning, "daemon", error.what(), start_command(system, diagnosis.config_file), ""});
        return;
    }
    diagnosis.daemon_running = true;
    diagnosis.running_key_ids = status.key_ids;
    for (const auto& port : status.ports) {
        take_figures(port.state, diagnosis.nics);
        if (port.state.up) continue;
        diagnosis.findings.push_back(
            {Severity::warning, "daemon",
             fmt::format("port {} is down: {}", port.state.device, port.state.down_reason), "",
             "the daemon takes it back by itself once that is mended"});
    }
    for (const auto& warning : status.warnings) {
        diagnosis.findings.push_back(
            {Severity::warning, "daemon", warning, "", "\"braid status\" shows more"});
    }
}

UdpInterfaces udp_interfaces(const Inventory& inventory, std::span<const config::Port> ports) {
    UdpInterfaces interfaces;
    for (const config::Port& port : ports) {
        const Interface* interface = inventory.network.find(port.device);
        if (interface && interface->first_ipv4() && settled_driver(port, *interface) == config::Driver::udp)
            interfaces.push_back(interface);
    }
    return interfaces;
}

Findings check_host(const System& system, const Inventory& inventory, std::span<const config::Port> ports,
                    const Diagnosis& diagnosis) {
    Findings findings;
    check_ports(system, inventory, ports, findings);
    check_boot_rules(inventory, findings);
    if (const UdpInterfaces interfaces = udp_interfaces(inventory, ports); !interfaces.empty()) {
        check_firewall(system, interfaces, findings);
        check_shared_subnets(system, inventory.network, interfaces, findings);
        check_socket_buffers(system, findings);
    }
    // A daemon that runs has taken its pages from the free ones.
    const bool uses_pci = std::ranges::count(ports, config::Driver::pci, &config::Port::driver) > 0;
    if (const auto pages = diagnosis.hugepages; pages && uses_pci) {
        check_hugepages({pages->total, diagnosis.daemon_running ? pages->total : pages->free}, findings);
    }
    const bool could_bypass = std::ranges::any_of(inventory.nics(), [&](const Nic& nic) {
        const DpdkDriver* driver = nic.device ? inventory.dpdk_driver(*nic.device) : nullptr;
        return driver && driver->uses_vfio && !default_route_over(inventory, nic);
    });
    if (!diagnosis.iommu && could_bypass && !uses_pci) {
        findings.push_back({Severity::note, "iommu", "the IOMMU is off, which rules out the pci driver", "",
                            how_to_enable_iommu(system)});
    }
    return findings;
}

}  // namespace

bool Diagnosis::has_errors() const {
    return std::ranges::count(findings, Severity::error, &Finding::severity) > 0;
}

Diagnosis diagnose(const System& system, const Inventory& inventory, const Consultation& consultation) {
    Diagnosis diagnosis{
        .iommu = std::ranges::any_of(inventory.devices,
                                     [](const PciDevice& device) { return !device.iommu_group.empty(); }),
        .hugepages = read_hugepages(system),
        .config_file = consultation.config_file,
        .run_dir = consultation.run_dir,
    };
    const std::optional<config::Config> config = read_config(system, consultation, diagnosis);
    const std::vector<config::Port> ports =
        config ? config->ports : likely_ports(system, inventory, diagnosis.findings);

    std::vector<Nic> nics = inventory.nics();
    for (const config::Port& port : ports) {
        const auto nic = inventory.find(port.device);  // It may be a bridge or a VLAN.
        if (nic && nic->interface && nic->interface->ethernet && std::ranges::count(nics, *nic) == 0)
            nics.push_back(*nic);
    }
    for (const Nic& nic : nics) diagnosis.nics.push_back(facts_of(system, inventory, nic));

    if (diagnosis.run_dir.empty()) diagnosis.run_dir = config.value_or(config::Config{}).run_dir;
    check_daemon(system, consultation, diagnosis);
    if (config) check_keys(system, *config, diagnosis.running_key_ids, diagnosis.findings);
    if (config && config->key_file && is_for_service(system, consultation.config_file)) {
        check_key_for_service(system, consultation.machine, *config->key_file, diagnosis.findings);
    }
    for (Finding& finding : check_host(system, inventory, ports, diagnosis)) {
        // Nobody has asked for ports that we chose ourselves.
        if (!config) finding.severity = std::max(finding.severity, Severity::warning);
        diagnosis.findings.push_back(std::move(finding));
    }
    std::ranges::stable_sort(diagnosis.findings, {}, &Finding::severity);
    return diagnosis;
}

bool is_for_service(const System& system, const std::filesystem::path& config_file) {
    const bool has_unit = std::ranges::any_of(
        std::array{"/etc", "/lib", "/usr/lib", "/usr/local/lib"},
        [&](const std::string& prefix) { return system.exists(prefix + "/systemd/system/braid.service"); });
    return config_file == config::default_file && has_unit && system.exists("/run/systemd/system");
}

std::string start_command(const System& system, const std::filesystem::path& config_file) {
    if (config_file != config::default_file) return "sudo braidd --config " + shell_word(config_file);
    return is_for_service(system, config_file) ? "sudo systemctl enable braid && sudo systemctl restart braid"
                                               : "sudo braidd";
}

}  // namespace braid::setup
