#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "daemon/streams/client_hints.hpp"
#include "daemon/streams/coflow.hpp"
#include "daemon/streams/services.hpp"
#include "sched/shares.hpp"

namespace braid::engine {

/// What an application has done since the daemon started.
template <class Count>
struct Totals {
    Count tx_bytes{};
    Count rx_bytes{};
    Count multicast_tx_bytes{};
    Count multicast_rx_bytes{};
    Count compression_in_bytes{};
    Count compression_out_bytes{};
    Count coflows_ended{};

    template <class Other>
    void add(const Totals<Other>& other) {
        tx_bytes += other.tx_bytes;
        rx_bytes += other.rx_bytes;
        multicast_tx_bytes += other.multicast_tx_bytes;
        multicast_rx_bytes += other.multicast_rx_bytes;
        compression_in_bytes += other.compression_in_bytes;
        compression_out_bytes += other.compression_out_bytes;
        coflows_ended += other.coflows_ended;
    }
};

using ApplicationTotals = Totals<std::uint64_t>;

/// The manager makes it, and removes it once it has no stream. Its streams may be in several stream sets, so
/// no set's lock covers it.
struct Application {
    Application(ApplicationId own_id, std::uint32_t own_tag) : id(std::move(own_id)), tag(own_tag) {}

    [[nodiscard]] ApplicationTotals totals() const {
        ApplicationTotals copy;
        copy.add(counters);
        return copy;
    }

    const ApplicationId id;
    const std::uint32_t tag;  ///< Its name on the wire.

    // The manager's own.
    sched::Account sending;
    sched::Account receiving;

    // Written by the manager. A new flow obeys them until the next division.
    std::atomic<double> weight = 1;
    std::atomic<bool> host_has_weights = false;
    std::atomic<Rate> cap{};  ///< The lower of its own and its user's. Zero: none.

    // Written by its streams. A stream's last access is to lower `streams`.
    Totals<std::atomic<std::uint64_t>> counters;
    std::atomic<Instant> stream_ended_at{};
    std::atomic<std::size_t> streams = 0;

    std::mutex coflows_mutex;  ///< No other lock is taken under it.
    BothWays<std::map<std::uint64_t, std::shared_ptr<Coflow>>> coflows;
};

}  // namespace braid::engine
