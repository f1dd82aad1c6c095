#include "daemon/clients/quotas.hpp"

#include <string>

#include "ipc/failure.hpp"

namespace braid::clients {
namespace {

struct Limit {
    std::uint64_t amount;
    const char* unit_and_fix;
};

Limit limit_on(Resource resource, const UserLimits& limits) {
    switch (resource) {
        case Resource::processes: return {limits.processes, "processes using braidd: end some"};
        case Resource::listeners: return {limits.listeners, "listeners: close some"};
        case Resource::streams: return {limits.streams, "streams: close some"};
        case Resource::ring_bytes: break;
    }
    return {limits.ring_bytes, "bytes of rings: close some streams, or ask for smaller rings"};
}

}  // namespace

Charge::Charge(std::shared_ptr<Usage> usage, std::uint64_t amount)
    : usage_(std::move(usage)), amount_(amount) {
    *usage_ += amount_;
}

Charge::~Charge() {
    if (usage_) *usage_ -= amount_;
}

Charge Quotas::charge(std::uint32_t user, Resource resource, std::uint64_t amount) {
    std::shared_ptr<Charge::Usage>& usage = usage_[{user, resource}];
    if (!usage) usage = std::make_shared<Charge::Usage>(0);

    const Limit limit = limit_on(resource, limits_);
    if (*usage + amount > limit.amount) {
        throw ipc::Failure(EDQUOT, "user " + std::to_string(user) + " has reached the limit of " +
                                       std::to_string(limit.amount) + " " + limit.unit_and_fix);
    }
    return {usage, amount};
}

}  // namespace braid::clients
