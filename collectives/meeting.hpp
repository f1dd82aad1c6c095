#pragma once

#include <braid/braid.hpp>
#include <functional>
#include <span>
#include <string>

#include "collectives/mesh.hpp"
#include "collectives/work.hpp"

namespace braid::collectives {

/// Joins a rank to every other. Each connects to each, so that each sees any other die while it waits.
/// Failures throw ipc::Failure or braid::Error.
class Meeting {
public:
    Meeting(Place place, const braid_options* options);

    [[nodiscard]] const Address& address() const { return address_; }

    /// Calls `check_abort`, which may throw, now and then. The mesh takes over the listener, so call it once.
    Mesh join(std::span<const Address> addresses, const Patience& patience,
              const std::function<void()>& check_abort);

private:
    using Links = std::map<Rank, Link>;

    [[nodiscard]] Options stream_options() const;
    Links connect_all(const Mesh& mesh, std::span<const Address> addresses, const Patience& patience);
    Links accept_all(Mesh& mesh, Links& outgoing, const Patience& patience,
                     const std::function<void()>& check_abort);
    [[nodiscard]] std::optional<Rank> identify(const Arrival& arrival) const;

    Place place_;
    Choices choices_;
    Listener listener_;
    Address address_;
};

}  // namespace braid::collectives
