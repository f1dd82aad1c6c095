#include "daemon/manager/membership/join.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "daemon/crypto/aes_gcm.hpp"
#include "daemon/manager/membership/refusal.hpp"

namespace braid::membership {
namespace {

using Verdict = wire::JoinAnswer::Verdict;

constexpr std::size_t join_message_bytes =
    sizeof(crypto::PublicKey) + wire::join_payload_bytes + crypto::tag_bytes;
constexpr std::size_t most_answers_kept = 128;
/// Trying one code on one request takes some 20 us. More would let junk take a worker's time; fewer would let
/// less junk hold up a join.
constexpr std::size_t trials_per_interval = 256;
constexpr Duration trial_interval = 100ms;

crypto::Noise begin_join(const Secret& psk) {
    return {psk, std::as_bytes(std::span(join_prologue))};
}

}  // namespace

JoinAttempt::JoinAttempt(const InvitationCode& code, const wire::JoinRequest& request)
    : noise_(begin_join(code.psk())), request_(noise_.write(wire::encode(request))) {}

std::optional<wire::JoinAnswer> JoinAttempt::read_answer(crypto::ByteView message) const {
    if (message.size() != join_message_bytes) return std::nullopt;
    std::optional<std::vector<std::byte>> payload = crypto::Noise(noise_).read(message);
    if (!payload) return std::nullopt;
    std::optional<wire::JoinAnswer> answer = wire::parse_join_answer(*payload);
    wipe(*payload);
    return answer;
}

InvitationCode Invitations::add(Instant now) {
    if (invitations_.size() == capacity) {
        const Invitation& oldest = invitations_.front();
        if (!oldest.withdrawn && now < oldest.expires_at) {
            throw Refusal{fmt::format(
                "{} invitation codes are valid already, which is the limit: use one of them, since a code "
                "serves any number of hosts",
                capacity)};
        }
        invitations_.pop_front();
    }
    InvitationCode code = InvitationCode::random();
    invitations_.push_back({.code = code, .psk = code.psk(), .expires_at = now + invitation_lifetime});
    return code;
}

bool Invitations::contains(const InvitationCode& code) const {
    return std::ranges::count(invitations_, code, &Invitation::code) > 0;
}

void Invitations::withdraw_all() {
    for (Invitation& invitation : invitations_) invitation.withdrawn = true;
    answered_.clear();
}

bool Invitations::take_trial(Instant now) {
    if (now >= trials_renew_at_) {
        trials_renew_at_ = now + trial_interval;
        trials_left_ = trials_per_interval;
    }
    if (trials_left_ == 0) return false;
    --trials_left_;
    return true;
}

std::optional<Invitations::Answered> Invitations::answer(crypto::ByteView request,
                                                         const wire::JoinAnswer& acceptance, Instant now) {
    if (request.size() != join_message_bytes) return std::nullopt;
    for (const Exchange& earlier : answered_) {
        if (std::ranges::equal(earlier.request, request)) return Answered{.message = earlier.answer};
    }
    for (auto at = invitations_.rbegin(); at != invitations_.rend() && take_trial(now); ++at) {
        crypto::Noise noise = begin_join(at->psk);
        const std::optional<std::vector<std::byte>> payload = noise.read(request);
        if (!payload) continue;
        std::optional<wire::JoinRequest> asked = wire::parse_join_request(*payload);
        if (!asked) return std::nullopt;

        wire::JoinAnswer answer = acceptance;
        if (asked->version != wire::current_version) answer.verdict = Verdict::other_version;
        if (at->withdrawn) answer.verdict = Verdict::withdrawn;
        if (now >= at->expires_at) answer.verdict = Verdict::expired;
        if (answer.verdict != Verdict::accepted) {
            answer.key = {};
            answer.retired.clear();
        }
        wire::JoinPayload plain = wire::encode(answer);
        answered_.push_back({{request.begin(), request.end()}, noise.write(plain)});
        wipe(plain);
        if (answered_.size() > most_answers_kept) answered_.pop_front();
        return Answered{answered_.back().answer, answer.verdict, std::move(asked->name)};
    }
    return std::nullopt;
}

}  // namespace braid::membership
