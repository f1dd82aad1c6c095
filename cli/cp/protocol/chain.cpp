#include "cli/cp/protocol/chain.hpp"

#include <algorithm>
#include <map>
#include <string_view>

#include "collectives/plan/ring_order.hpp"

namespace braid::cp {
namespace {

using collectives::Cable;
using collectives::HostId;

/// Above any cable's. It is that of two receivers on one host too.
constexpr double unlimited_bytes_per_second = 1e15;
constexpr double assumed_bytes_per_second = 1e9 / 8;

/// The one place that decides which peers a chain may run between.
bool is_cabled_to(const braid_host& peer) {
    return peer.links_up > 0 && peer.relays == 0;
}

/// A cable counts if both of its ends know of it.
std::vector<collectives::Host> graph_of(std::span<const Cabling> hosts) {
    std::vector<std::map<std::string_view, double>> rates;
    for (const Cabling& cabling : hosts) {
        auto& rate_to = rates.emplace_back();
        rate_to[cabling.host] = unlimited_bytes_per_second;
        for (const auto& [host, bits] : cabling.neighbours) {
            rate_to[host] = bits > 0 ? static_cast<double>(bits) / 8 : assumed_bytes_per_second;
        }
    }
    std::vector<collectives::Host> graph(hosts.size());
    for (HostId from = 0; from < std::ssize(hosts); ++from) {
        for (HostId to = 0; to < std::ssize(hosts); ++to) {
            const auto there = rates[from].find(hosts[to].host);
            if (from == to || there == rates[from].end() || !rates[to].contains(hosts[from].host)) continue;
            graph[from].cables.push_back({.to = to, .bytes_per_second = there->second});
        }
    }
    return graph;
}

/// A path from host 0 is a tour that returns through two made-up hosts: `end`, which every receiver reaches,
/// and `start`, which lies between that and the sender. Empty if there is none.
std::vector<HostId> path_from_sender(std::vector<collectives::Host> graph) {
    const auto end = static_cast<HostId>(graph.size());
    const HostId start = end + 1;
    graph.resize(graph.size() + 2);
    const auto join = [&](HostId one, HostId other) {
        graph[one].cables.push_back({.to = other, .bytes_per_second = unlimited_bytes_per_second});
        graph[other].cables.push_back({.to = one, .bytes_per_second = unlimited_bytes_per_second});
    };
    for (HostId receiver = 1; receiver < end; ++receiver) join(receiver, end);
    join(0, start);
    join(end, start);

    std::vector<HostId> tour = collectives::ring_order(collectives::Topology(std::move(graph)));
    if (tour.empty()) return tour;
    std::ranges::rotate(tour, std::ranges::find(tour, 0));
    if (tour[1] == start) std::reverse(tour.begin() + 1, tour.end());
    tour.resize(end);
    return tour;
}

std::vector<Hop> depth_first_tree(const std::vector<collectives::Host>& graph) {
    std::vector<Hop> hops;
    std::vector<bool> visited(graph.size());
    const auto visit = [&](const auto& again, std::size_t from, std::size_t host) -> void {
        if (visited[host]) return;
        visited[host] = true;
        if (host != 0) hops.push_back({from, host});
        for (const Cable& cable : graph[host].cables) again(again, host, cable.to);
    };
    for (std::size_t host = 0; host < graph.size(); ++host) visit(visit, 0, host);
    return hops;
}

}  // namespace

Cabling cabling_of(const braid_host& here) {
    Cabling cabling{.host = here.name};
    for (const braid_host* peer : std::span(here.peers, here.peer_count)) {
        if (is_cabled_to(*peer)) cabling.neighbours.push_back({peer->name, peer->bits_per_second});
    }
    return cabling;
}

std::vector<Hop> chain_along(std::span<const Cabling> hosts) {
    const std::vector<collectives::Host> graph = graph_of(hosts);
    const std::vector<HostId> path = path_from_sender(graph);
    if (path.empty()) return depth_first_tree(graph);
    std::vector<Hop> hops;
    for (std::size_t place = 1; place < path.size(); ++place) {
        hops.push_back({static_cast<std::size_t>(path[place - 1]), static_cast<std::size_t>(path[place])});
    }
    return hops;
}

bool all_are_neighbours_of_sender(std::span<const Cabling> hosts) {
    return graph_of(hosts).front().cables.size() + 1 == hosts.size();
}

}  // namespace braid::cp
