#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>

#include "daemon/clients/limits.hpp"

namespace braid::clients {

enum class Resource : std::uint8_t { processes, listeners, streams, ring_bytes };

/// A part of a user's quota, given back on destruction, which any thread may do.
class Charge {
public:
    using Usage = std::atomic<std::uint64_t>;

    Charge(std::shared_ptr<Usage> usage, std::uint64_t amount);
    Charge(Charge&&) noexcept = default;
    Charge& operator=(Charge&&) = delete;
    ~Charge();

private:
    std::shared_ptr<Usage> usage_;
    std::uint64_t amount_;
};

/// Belongs to the server's thread.
class Quotas {
public:
    explicit Quotas(const UserLimits& limits) : limits_(limits) {}

    /// Throws ipc::Failure if the user would pass the limit.
    Charge charge(std::uint32_t user, Resource resource, std::uint64_t amount = 1);

private:
    UserLimits limits_;
    std::map<std::pair<std::uint32_t, Resource>, std::shared_ptr<Charge::Usage>> usage_;
};

}  // namespace braid::clients
