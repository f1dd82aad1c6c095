#include "daemon/clients/quotas.hpp"

#include <algorithm>
#include <atomic>
#include <string>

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
            "bytes of memory in rings: close some streams, or let their readers catch up"};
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
    std::atomic<std::uint64_t> from_reserve{0};  ///< A part of `used`.

    [[nodiscard]] std::uint64_t limit(Share share) const {
        const std::uint64_t capacity = pool->capacity;
        if (!pool->shared) return capacity;
        const std::uint64_t all = pool->used;
        const std::uint64_t others = all - std::min(all, used.load());
        return (capacity - std::min(capacity, others)) / 4 * static_cast<std::uint64_t>(share) / 4;
    }
};

Charge::~Charge() {
    if (account_) shrink(amount_);
}

void Charge::shrink(std::uint64_t amount) {
    account_->pool->used -= amount;
    account_->used -= amount;
    amount_ -= amount;
    const std::uint64_t repaid = std::min(amount, from_reserve_);
    account_->from_reserve -= repaid;
    from_reserve_ -= repaid;
}

bool Charge::grow(std::uint64_t amount, Share share) {
    // Two threads may both pass, which overdraws the account by one step at most.
    if (account_->used + amount > account_->limit(share)) return false;
    add(amount);
    return true;
}

bool Charge::grow_from_reserve(std::uint64_t amount) {
    const std::uint64_t capacity = account_->pool->capacity;
    const std::uint64_t free = capacity - std::min(capacity, account_->pool->used.load());
    const std::uint64_t borrowed = account_->from_reserve;
    if (borrowed + amount > (free + borrowed) / 2) return false;
    add(amount);
    account_->from_reserve += amount;
    from_reserve_ += amount;
    return true;
}

void Charge::add(std::uint64_t amount) {
    account_->used += amount;
    account_->pool->used += amount;
    amount_ += amount;
}

bool Quotas::has_plenty(std::uint32_t user, Resource resource, std::uint64_t amount) {
    const Charge opens_the_account = charge(user, resource, 0);
    const Charge::Account& account = *accounts_.at({user, resource});
    return account.used + amount <= account.limit(Share::usual) / 4;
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
    throw QuotaReached(resource, limit.error,
                       "user " + std::to_string(user) + " has reached the limit of " +
                           std::to_string(account->limit(Share::usual)) + " " + limit.unit_and_fix);
}

}  // namespace braid::clients
