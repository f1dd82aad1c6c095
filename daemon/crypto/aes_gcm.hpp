#pragma once

#include <cstdint>
#include <memory>

#include "base/vector_level.hpp"
#include "daemon/crypto/gcm_library.hpp"

namespace braid::crypto {

/// AES-GCM under one key, by the fastest library for the CPU. A nonce is four zero bytes and then a
/// big-endian count, as in Noise. Never repeat one.
class AesGcm {
public:
    /// Of 16 or 32 bytes.
    explicit AesGcm(ByteView key, VectorLevel level = vector_level());

    /// Encrypts in place all but the last `tag_bytes`, which become the tag.
    void seal(std::uint64_t nonce, ByteView associated, std::span<std::byte> message) {
        seal(nonce, associated, message, {});
    }
    /// Likewise, but the bytes before the tag are taken from `tail`. Should that change meanwhile, ciphertext
    /// and tag still agree.
    void seal(std::uint64_t nonce, ByteView associated, std::span<std::byte> message, ByteView tail);

    /// `plain` is a tag shorter than `sealed`. If this fails, what it holds must not be used.
    [[nodiscard]] bool open(std::uint64_t nonce, ByteView associated, ByteView sealed,
                            std::span<std::byte> plain);

private:
    std::unique_ptr<GcmLibrary> library_;
};

}  // namespace braid::crypto
