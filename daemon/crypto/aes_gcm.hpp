#pragma once

#include <cstdint>
#include <initializer_list>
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

    /// Fills `sealed` with the ciphertext of all `parts`, then the tag. A part may already lie in its place.
    /// The tag is that of the ciphertext, whatever happens to the parts meanwhile. Never repeat a nonce.
    void seal(std::uint64_t nonce, ByteView associated, std::initializer_list<ByteView> parts,
              std::span<std::byte> sealed);

    /// `plain` is a tag shorter than `sealed`. If this fails, what it holds must not be used.
    [[nodiscard]] bool open(std::uint64_t nonce, ByteView associated, ByteView sealed,
                            std::span<std::byte> plain);

private:
    void begin(bool encrypt, std::uint64_t nonce, ByteView associated);
    void process(ByteView input, std::span<std::byte> output);

    std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> context_;
};

}  // namespace braid::crypto
