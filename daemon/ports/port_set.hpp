#pragma once

#include <deque>
#include <list>
#include <span>
#include <vector>

#include "daemon/ports/kernel/interface.hpp"
#include "daemon/ports/lane_slot.hpp"
#include "daemon/ports/port_opener.hpp"

namespace braid::ports {

/// The configured ports, as they come and go behind their lanes. One thread at a time calls it, and never a
/// worker.
class PortSet {
public:
    /// A port whose NIC is absent, or that may yet start, stays down and says why. For one that does not suit
    /// its NIC, and if DPDK cannot start, throws std::runtime_error.
    explicit PortSet(std::span<const config::Port> settings);

    /// Opens and closes ports to match `wanted`, and leaves alone those whose settings are the same. Changes
    /// nothing if it throws, as the constructor does, or if it returns false: only a restart can do it then,
    /// and the log says why.
    bool change(std::span<const config::Port> wanted);

    /// Opens the ports whose NICs have appeared, and is true if there were any. Call it now and then.
    bool keep(Instant now);

    /// Waits a few seconds at most, until every lane has taken the port that it is to have.
    void await_lanes();

    /// At first in the configuration's order. Later it only grows, and some may be vacant.
    [[nodiscard]] std::vector<DevicePort*> lanes();
    /// Each lane's NUMA node, or `unknown_node`.
    [[nodiscard]] std::vector<int> nodes() const;

private:
    struct Entry {
        config::Port settings;  ///< As configured.
        std::size_t first_slot = 0;
        std::optional<config::Port> checked;
        std::unique_ptr<OpenPort> open;
        std::string failure;  ///< Why it is not open.
        Instant next_attempt{};
        /// For `driver: auto` on a NIC that came late. Such a one gets its address after it has appeared.
        std::optional<InterfaceWatch> watch;
    };
    using Entries = std::list<Entry>;

    [[nodiscard]] const Entry* find(const config::Port& port) const;
    /// An entry for each port that is new or has other settings. Empty if they need a restart.
    [[nodiscard]] std::optional<Entries> plan(std::span<const config::Port> wanted) const;
    void prepare(Entries& fresh, std::span<const config::Port> wanted);
    static std::optional<config::Port> expected_of(const Entry& entry);
    void close(Entry& entry, bool vacate);
    void try_to_open(Entry& entry, Instant now);
    void offer(const Entry& entry);
    void free_closed();

    PortOpener opener_;
    std::deque<LaneSlot> slots_;
    Entries entries_;
    std::vector<std::unique_ptr<OpenPort>> closing_;  ///< A lane may still have these.
};

}  // namespace braid::ports
