#include "daemon/crypto/aes_gcm.hpp"

#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>

#include <algorithm>
#include <cassert>

#include "daemon/crypto/openssl.hpp"

namespace braid::crypto {
namespace {

constexpr const char* name = "AES-GCM";

std::array<OSSL_PARAM, 2> tag_at(std::byte* tag) {
    return {OSSL_PARAM_construct_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, tag_bytes),
            OSSL_PARAM_construct_end()};
}

}  // namespace

AesGcm::AesGcm(ByteView key) : context_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
    assert(key.size() == 16 || key.size() == 32);
    const EVP_CIPHER* cipher = key.size() == 16 ? EVP_aes_128_gcm() : EVP_aes_256_gcm();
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

void AesGcm::seal(std::uint64_t nonce, ByteView associated, std::initializer_list<ByteView> parts,
                  std::span<std::byte> sealed) {
    begin(true, nonce, associated);
    for (const ByteView part : parts) {
        assert(part.size() + tag_bytes <= sealed.size());
        process(part, sealed);
        sealed = sealed.subspan(part.size());
    }
    assert(sealed.size() == tag_bytes);
    int written = 0;
    require(EVP_CipherFinal_ex(context_.get(), raw_output(sealed), &written) == 1 &&
                EVP_CIPHER_CTX_get_params(context_.get(), tag_at(sealed.data()).data()) == 1,
            name);
}

bool AesGcm::open(std::uint64_t nonce, ByteView associated, ByteView sealed, std::span<std::byte> plain) {
    assert(plain.size() + tag_bytes == sealed.size());
    begin(false, nonce, associated);
    process(sealed.first(plain.size()), plain);
    std::array<std::byte, tag_bytes> tag{};
    std::ranges::copy(sealed.last(tag_bytes), tag.begin());
    require(EVP_CIPHER_CTX_set_params(context_.get(), tag_at(tag.data()).data()) == 1, name);
    int written = 0;
    return EVP_CipherFinal_ex(context_.get(), raw_output(tag), &written) == 1;
}

}  // namespace braid::crypto
