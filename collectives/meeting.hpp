#pragma once

#include <braid/braid.hpp>
#include <functional>
#include <span>
#include <string>

#include "collectives/mesh.hpp"
#include "collectives/work.hpp"

namespace braid::collectives {

/// Where a rank waits for the others.
struct Address {
    std::uint64_t token = 0;  ///< Random, so that a stream meant for another job is not taken for a rank's.
    std::uint16_t service = 0;
    std::string ip;  ///< Of one of its ports, if it has any.
    std::string host;

    [[nodiscard]] std::string to_string() const;
    /// Throws ipc::Failure.
    static Address parse(std::string_view text, Rank whose);
};

/// Joins a rank to every other. Each connects to each, so that each sees any other die while it waits.
/// Failures throw ipc::Failure or braid::Error.
class Meeting {
public:
    Meeting(Place place, const braid_options* options);

    [[nodiscard]] const Address& address() const { return address_; }

    /// Calls `check_abort`, which may throw, now and then.
    Mesh join(std::span<const Address> addresses, const Patience& patience,
              const std::function<void()>& check_abort);

private:
    using Links = std::map<Rank, Link>;

    [[nodiscard]] Options stream_options() const;
    Links connect_all(const Mesh& mesh, std::span<const Address> addresses, const Patience& patience);
    Links accept_all(const Mesh& mesh, Links& outgoing, const Patience& patience,
                     const std::function<void()>& check_abort);
    [[nodiscard]] std::optional<Rank> identify(const Arrival& arrival) const;

    Place place_;
    DaemonChoice daemon_;
    Listener listener_;
    Address address_;
};

}  // namespace braid::collectives
