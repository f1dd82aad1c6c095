#include "daemon/clients/quotas.hpp"

#include <algorithm>
#include <atomic>
#include <string>

#include "ipc/failure.hpp"

namespace braid::clients {
namespace {

struct Limit {
    std::uint64_t amount;
    const char* unit_and_fix;
    int error = EDQUOT;
};

Limit limit_on(Resource resource, const UserLimits& limits) {
    switch (resource) {
        case Resource::processes: return {limits.processes, "processes using braidd: end some"};
        case Resource::listeners: return {limits.listeners, "listeners: close some"};
        case Resource::streams: return {limits.streams, "streams: close some"};
        case Resource::ring_bytes:
            return {limits.ring_bytes, "bytes of rings: close some streams, or ask for smaller rings"};
        case Resource::descriptors:
            return {descriptors_for_clients(),
                    "of braidd's descriptors: close some streams, or raise its limit on open files "
                    "(ulimit -n, LimitNOFILE)",
                    EMFILE};
        case Resource::mappings:
            return {limits.shared_mappings,
                    "of braidd's memory mappings: close some streams, or raise vm.max_map_count and restart "
                    "braidd"};
        case Resource::memory_bytes: break;
    }
    return {limits.shared_memory_bytes,
            "bytes of memory in rings: close some streams, or ask for smaller rings"};
}

}  // namespace

/// One resource, over all users.
struct Quotas::Pool {
    bool shared = false;
    std::atomic<std::uint64_t> capacity{0};  ///< Each user's, unless it is shared.
    std::atomic<std::uint64_t> used{0};
};

/// One user's part of it.
struct Charge::Account {
    std::shared_ptr<Quotas::Pool> pool;
    std::atomic<std::uint64_t> used{0};

    /// However many users take all that they may, some is left for the next.
    [[nodiscard]] std::uint64_t limit() const {
        const std::uint64_t capacity = pool->capacity;
        if (!pool->shared) return capacity;
        const std::uint64_t all = pool->used;
        const std::uint64_t others = all - std::min(all, used.load());
        return (capacity - std::min(capacity, others)) / 4 * 3;
    }
};

Charge::~Charge() {
    if (!account_) return;
    account_->pool->used -= amount_;
    account_->used -= amount_;
}

bool Charge::grow(std::uint64_t amount) {
    // Two threads may both pass, which overdraws the account by one step at most.
    if (account_->used + amount > account_->limit()) return false;
    account_->used += amount;
    account_->pool->used += amount;
    amount_ += amount;
    return true;
}

Charge Quotas::charge(std::uint32_t user, Resource resource, std::uint64_t amount) {
    std::shared_ptr<Pool>& pool = pools_[resource];
    if (!pool) {
        pool = std::make_shared<Pool>();
        pool->shared = resource >= Resource::descriptors;
    }
    std::shared_ptr<Charge::Account>& account = accounts_[{user, resource}];
    if (!account) {
        account = std::make_shared<Charge::Account>();
        account->pool = pool;
    }

    const Limit limit = limit_on(resource, limits_);
    pool->capacity = limit.amount;
    Charge charge(account);
    if (charge.grow(amount)) return charge;
    throw ipc::Failure(limit.error, "user " + std::to_string(user) + " has reached the limit of " +
                                        std::to_string(account->limit()) + " " + limit.unit_and_fix);
}

}  // namespace braid::clients
