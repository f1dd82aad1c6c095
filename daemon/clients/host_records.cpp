#include "daemon/clients/host_records.hpp"

namespace braid::clients {
namespace {

std::uint64_t whole_bits_per_second(Rate rate) {
    return static_cast<std::uint64_t>(std::max(rate.bits_per_second(), 0.0));
}

void add_address(ipc::HostRecord& record, Ipv4Address address) {
    if (address != Ipv4Address{} && record.address_count < record.addresses.size()) {
        record.addresses.at(record.address_count++) = address.value;
    }
}

ipc::HostRecord own_record(const engine::HostStatus& status) {
    ipc::HostRecord record{.name = ipc::Name(status.name)};
    Rate rate;
    for (const engine::PortStatus& port : status.ports) {
        add_address(record, port.state.address);
        if (!port.state.up || port.drained) continue;
        ++record.links_up;
        rate += port.state.link_speed;
    }
    // A NIC may report no speed, and the ports carry at least what they carry to one peer.
    for (const engine::PeerStatus& peer : status.peers) rate = std::max(rate, peer.rate);
    record.bits_per_second = whole_bits_per_second(rate);
    return record;
}

ipc::HostRecord peer_record(const engine::PeerStatus& peer) {
    ipc::HostRecord record{.name = ipc::Name(peer.name),
                           .bits_per_second = whole_bits_per_second(peer.rate),
                           .port_bits = peer.port_bits};
    for (const Ipv4Address address : peer.addresses) add_address(record, address);
    for (const engine::PathStatus& path : peer.paths) {
        if (path.state != engine::PathState::up) continue;
        const auto round_trip_ns = static_cast<std::uint64_t>(path.round_trip.count());
        if (record.links_up == 0 || round_trip_ns < record.round_trip_ns)
            record.round_trip_ns = round_trip_ns;
        record.relays =
            record.links_up == 0 ? path.via.size() : std::min<std::uint64_t>(record.relays, path.via.size());
        ++record.links_up;
    }
    return record;
}

}  // namespace

std::vector<ipc::HostRecord> host_records(const engine::HostStatus& status) {
    std::vector<ipc::HostRecord> records{own_record(status)};
    for (const engine::PeerStatus& peer : status.peers) records.push_back(peer_record(peer));
    return records;
}

}  // namespace braid::clients
