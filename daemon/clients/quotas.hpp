#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "daemon/clients/limits.hpp"
#include "ipc/failure.hpp"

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

class QuotaReached : public ipc::Failure {
public:
    QuotaReached(Resource resource, int code, const std::string& message)
        : Failure(code, message), resource_(resource) {}

    [[nodiscard]] Resource resource() const { return resource_; }

private:
    Resource resource_;
};

/// How much a user may have of a shared resource, in sixteenths of what the other users leave. Each is less
/// than all of it, so however many users take all that they may, some is left for the next.
enum class Share : std::uint8_t {
    spare = 3,    ///< Idle rings must leave most of the loans to busy ones.
    traffic = 9,  ///< Loans must leave room for new streams.
    usual = 12,   ///< The limit at which requests are refused.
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
    [[nodiscard]] bool grow(std::uint64_t amount, Share share = Share::usual);
    /// For what an admitted stream cannot go on without. The user may have half of what is free in this way,
    /// even if others have since shrunk its share to less than it holds.
    [[nodiscard]] bool grow_from_reserve(std::uint64_t amount);
    /// The reserve is repaid first.
    void shrink(std::uint64_t amount);

private:
    void add(std::uint64_t amount);

    std::shared_ptr<Account> account_;
    std::uint64_t amount_ = 0;
    std::uint64_t from_reserve_ = 0;
};

/// Belongs to the server's thread.
class Quotas {
public:
    struct Pool;

    explicit Quotas(const UserLimits& limits) : limits_(limits) {}

    /// Throws QuotaReached if the user would pass the limit.
    Charge charge(std::uint32_t user, Resource resource, std::uint64_t amount = 1);
    /// Whether the user would stay within a quarter of the limit.
    bool has_plenty(std::uint32_t user, Resource resource, std::uint64_t amount);

private:
    UserLimits limits_;
    std::map<Resource, std::shared_ptr<Pool>> pools_;
    std::map<std::pair<std::uint32_t, Resource>, std::shared_ptr<Charge::Account>> accounts_;
};

}  // namespace braid::clients
