#pragma once

#include <memory>

#include "cli/cp/reports.hpp"

namespace braid::collectives {
class HandoutReceiver;
}

namespace braid::cp {

/// A listener for one hand-out, whose first buffer must hold this listener's ticket. Anyone in the cluster
/// can connect to it and then stall, so each caller is heard on a thread of its own. Those threads may
/// outlive this.
class Admission {
public:
    /// Throws braid::Error.
    Admission();
    Admission(const Admission&) = delete;
    Admission& operator=(const Admission&) = delete;
    ~Admission();

    [[nodiscard]] const Station& station() const;

    /// Waits for the sender. Null if `other` becomes readable first. Throws if the daemon has gone.
    std::unique_ptr<collectives::HandoutReceiver> await_sender(int other);

private:
    struct Shared;
    std::shared_ptr<Shared> shared_;
};

}  // namespace braid::cp
