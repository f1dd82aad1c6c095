#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "daemon/clients/limits.hpp"

namespace braid::clients {

enum class Resource : std::uint8_t {
    processes,
    listeners,
    streams,
    ring_bytes,
    // All users share these.
    descriptors,
    mappings,
    memory_bytes,
};

/// A part of a user's quota, given back on destruction. It may pass to any thread.
class Charge {
public:
    struct Account;

    explicit Charge(std::shared_ptr<Account> account) : account_(std::move(account)) {}
    Charge(Charge&&) noexcept = default;
    Charge& operator=(Charge&&) = delete;
    ~Charge();

    /// False, with nothing charged, if the user would pass the limit.
    [[nodiscard]] bool grow(std::uint64_t amount);

private:
    std::shared_ptr<Account> account_;
    std::uint64_t amount_ = 0;
};

/// Belongs to the server's thread.
class Quotas {
public:
    struct Pool;

    explicit Quotas(const UserLimits& limits) : limits_(limits) {}

    /// Throws ipc::Failure if the user would pass the limit.
    Charge charge(std::uint32_t user, Resource resource, std::uint64_t amount = 1);

private:
    UserLimits limits_;
    std::map<Resource, std::shared_ptr<Pool>> pools_;
    std::map<std::pair<std::uint32_t, Resource>, std::shared_ptr<Charge::Account>> accounts_;
};

}  // namespace braid::clients
