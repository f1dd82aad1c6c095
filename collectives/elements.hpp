// How each type is read into the form in which it is computed, and written back, a block at a time.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace braid::collectives {

template <class Value>
Value value_at(const std::byte* bytes, std::size_t index) {
    Value value;
    std::memcpy(&value, bytes + index * sizeof value, sizeof value);
    return value;
}

template <class Stored, class Computed = Stored>
struct Elements {
    using Value = Computed;
    static constexpr std::size_t stored_bytes = sizeof(Stored);

    static void load(Value* to, const std::byte* from, std::size_t count) {
        for (std::size_t index = 0; index < count; ++index) to[index] = value_at<Stored>(from, index);
    }
    static void store(std::byte* to, const Value* from, std::size_t count) {
        for (std::size_t index = 0; index < count; ++index) {
            const auto stored = static_cast<Stored>(from[index]);
            std::memcpy(to + index * stored_bytes, &stored, stored_bytes);
        }
    }
};

/// The upper half of a float.
struct BFloat16 {
    std::uint16_t bits = 0;

    BFloat16() = default;
    /// To the nearest, and to even on a tie. The one NaN that reductions give has nothing to round.
    explicit BFloat16(float value) {
        const auto wide = std::bit_cast<std::uint32_t>(value);
        bits = static_cast<std::uint16_t>((wide + 0x7fff + (wide >> 16 & 1)) >> 16);
    }
    operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

using PortableFloat16 = Elements<_Float16, float>;

#if defined(__x86_64__)
/// GCC converts _Float16 one value at a time, even where the processor can do eight.
struct F16cFloat16 : PortableFloat16 {
    static constexpr std::size_t width = 8;

    [[gnu::target("avx2,f16c")]] static void load(float* to, const std::byte* from, std::size_t count) {
        for (; count >= width; count -= width, to += width, from += width * stored_bytes) {
            _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from))));
        }
        PortableFloat16::load(to, from, count);
    }
    [[gnu::target("avx2,f16c")]] static void store(std::byte* to, const float* from, std::size_t count) {
        for (; count >= width; count -= width, to += width * stored_bytes, from += width) {
            const __m128i narrow = _mm256_cvtps_ph(_mm256_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT);
            _mm_storeu_si128(reinterpret_cast<__m128i_u*>(to), narrow);
        }
        PortableFloat16::store(to, from, count);
    }
};
#endif

}  // namespace braid::collectives
