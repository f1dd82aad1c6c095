#pragma once

#include <cstdint>
#include <memory>

#include "daemon/crypto/primitives.hpp"

struct evp_cipher_ctx_st;

namespace braid::crypto {

inline constexpr std::size_t tag_bytes = 16;

/// OpenSSL's AES-GCM under one key. A nonce is four zero bytes and then a big-endian count, as in Noise.
class AesGcm {
public:
    /// Of 16 or 32 bytes.
    explicit AesGcm(ByteView key);

    /// Encrypts in place all but the last `tag_bytes`, which become the tag. Never repeat a nonce.
    void seal(std::uint64_t nonce, ByteView associated, std::span<std::byte> message);

    /// `plain` is a tag shorter than `sealed`. If this fails, what it holds must not be used.
    [[nodiscard]] bool open(std::uint64_t nonce, ByteView associated, ByteView sealed,
                            std::span<std::byte> plain);

private:
    void begin(bool encrypt, std::uint64_t nonce, ByteView associated);
    void process(ByteView input, std::span<std::byte> output);

    std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> context_;
};

}  // namespace braid::crypto
