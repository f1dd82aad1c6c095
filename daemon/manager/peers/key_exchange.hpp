#pragma once

#include "daemon/crypto/noise.hpp"
#include "daemon/wire/path_cipher.hpp"

namespace braid::engine {

using wire::TrafficKeys;

/// One side of one keyed handshake. Without a cluster key it stays empty.
class KeyExchange {
public:
    /// Both sides must mean the same attempt.
    struct Attempt {
        DaemonId initiator{};
        DaemonId responder{};
        AssociationId initiators_association{};
    };

    static KeyExchange initiate(const wire::ClusterKey& key, const Attempt& attempt);
    /// Empty if `message` is not genuine.
    static std::optional<KeyExchange> respond(const wire::ClusterKey& key, const Attempt& attempt,
                                              crypto::ByteView message);
    /// The initiator reads the response. False, and nothing changes, if that is not genuine.
    bool finish(crypto::ByteView message);

    [[nodiscard]] wire::KeyId key() const { return key_; }
    /// Ours, the same however often it is sent.
    [[nodiscard]] const std::vector<std::byte>& message() const { return message_; }
    [[nodiscard]] const std::optional<crypto::SessionKeys>& session_keys() const { return session_keys_; }
    /// Made from both the handshake and `key`, which need not be the handshake's own. So an association goes
    /// on under a new cluster key with no further message, but not for an end that lacks that key.
    [[nodiscard]] TrafficKeys traffic_keys(const wire::ClusterKey& key) const;

private:
    wire::KeyId key_{};
    std::vector<std::byte> message_;
    std::optional<crypto::Noise> unfinished_;
    std::optional<crypto::SessionKeys> session_keys_;
};

}  // namespace braid::engine
