#define OPENSSL_SUPPRESS_DEPRECATED
#include "daemon/crypto/aes_gcm.hpp"

#include <endian.h>
#include <openssl/evp.h>

#include <algorithm>
#include <cassert>

#include "daemon/crypto/openssl.hpp"

namespace braid::crypto {
namespace {

constexpr const char* name = "AES-GCM";

const EVP_CIPHER* aes_128_gcm() {
#if !OPENSSL_VERSION_PREREQ(3, 1)
    // 3.0's provider looks up parameters by name for every packet, which at MTU 1500 takes a quarter of the
    // time. A copy of the method runs the same cipher without it. Later providers are worth their cost.
    static const EVP_CIPHER* const direct = EVP_CIPHER_meth_dup(EVP_aes_128_gcm());
    if (direct != nullptr && EVP_default_properties_is_fips_enabled(nullptr) == 0) return direct;
#endif
    return EVP_aes_128_gcm();
}

}  // namespace

AesGcm::AesGcm(ByteView key) : context_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
    assert(key.size() == 16 || key.size() == 32);
    const EVP_CIPHER* cipher = key.size() == 16 ? aes_128_gcm() : EVP_aes_256_gcm();
    require(context_ && EVP_CipherInit_ex2(context_.get(), cipher, raw(key), nullptr, 1, nullptr) == 1, name);
}

void AesGcm::begin(bool encrypt, std::uint64_t nonce, ByteView associated) {
    std::array<std::byte, 12> vector{};
    const std::uint64_t count = htobe64(nonce);
    std::memcpy(&vector[4], &count, sizeof count);
    require(EVP_CipherInit_ex2(context_.get(), nullptr, nullptr, raw(vector), encrypt ? 1 : 0, nullptr) == 1,
            name);
    process(associated, {});
}

void AesGcm::process(ByteView input, std::span<std::byte> output) {
    int written = 0;
    require(input.empty() || EVP_CipherUpdate(context_.get(), raw_output(output), &written, raw(input),
                                              static_cast<int>(input.size())) == 1,
            name);
}

void AesGcm::seal(std::uint64_t nonce, ByteView associated, std::span<std::byte> message) {
    assert(message.size() >= tag_bytes);
    begin(true, nonce, associated);
    process(message.first(message.size() - tag_bytes), message);
    unsigned char* tag = raw_output(message.last(tag_bytes));
    int written = 0;
    require(EVP_CipherFinal_ex(context_.get(), tag, &written) == 1 &&
                EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_GET_TAG, tag_bytes, tag) == 1,
            name);
}

bool AesGcm::open(std::uint64_t nonce, ByteView associated, ByteView sealed, std::span<std::byte> plain) {
    assert(plain.size() + tag_bytes == sealed.size());
    begin(false, nonce, associated);
    process(sealed.first(plain.size()), plain);
    std::array<std::byte, tag_bytes> tag{};
    std::ranges::copy(sealed.last(tag_bytes), tag.begin());
    require(EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_SET_TAG, tag_bytes, tag.data()) == 1, name);
    int written = 0;
    return EVP_CipherFinal_ex(context_.get(), raw_output(tag), &written) == 1;
}

}  // namespace braid::crypto
