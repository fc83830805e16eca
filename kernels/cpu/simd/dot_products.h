// Products on AVX-512's bf16 dot product, which Highway 1.0 does not offer.
#pragma once

#include <array>
#include <bit>

#include "kernels/cpu/simd/products.h"

#if HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

/// A constant vector whose element i is entry(i).
template <class Element, auto entry>
HWY_INLINE __m512i constant_vector() {
  alignas(64) static constexpr auto table = [] {
    std::array<Element, 64 / sizeof(Element)> entries{};
    for (size_t i = 0; i < entries.size(); ++i) entries[i] = entry(static_cast<int>(i));
    return entries;
  }();
  return _mm512_load_si512(table.data());
}

HWY_INLINE Vector as_words(__m512i raw) { return {_mm512_castsi512_ps(raw)}; }

/// A permutation that interleaves two runs: low, high, low + 1, high + 1, and so on.
template <int low, int high>
constexpr int in_turns(int element) {
  return element / 2 + (element % 2 == 0 ? low : high);
}

/// A word is two bf16. vdpbf16ps does twice the work of a multiply-add, and needs no widening.
struct Bf16DotProducts {
  using Query = hwy::bfloat16_t;
  static constexpr int64_t per_word = 2;
  static constexpr int64_t along_vectors = 1;
  static constexpr int64_t tile_keys = 128;

  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
    return {_mm512_dpbf16_ps(sum.raw, reinterpret_cast<__m512bh>(a.raw),
                             reinterpret_cast<__m512bh>(b.raw))};
  }

  static HWY_INLINE void load_along(const hwy::bfloat16_t* row, int64_t dim, Vector* words) {
    words[0] = as_words(_mm512_loadu_si512(row + dim));
  }

  static HWY_INLINE VectorPair load_across(const hwy::bfloat16_t* const (&rows)[per_word],
                                           int64_t dim) {
    const __m512i first = _mm512_loadu_si512(rows[0] + dim);
    const __m512i second = _mm512_loadu_si512(rows[1] + dim);
    const __m512i low = constant_vector<std::uint16_t, in_turns<0, 32>>();
    const __m512i high = constant_vector<std::uint16_t, in_turns<16, 48>>();
    return {as_words(_mm512_permutex2var_epi16(first, low, second)),
            as_words(_mm512_permutex2var_epi16(first, high, second))};
  }

  /// A cheaper power_of_two, within 4e-6: a thousandth of the rounding to bf16 that follows.
  static HWY_INLINE Vector weight(Vector exponent) {
    const Vector fraction{
        _mm512_reduce_ps(exponent.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
    const Vector power =
        polynomial(fraction, 0.0134266848F, 0.0522424728F, 0.241280198F, 0.693044841F, 1.0F);
    return {_mm512_scalef_ps(power.raw, exponent.raw)};
  }

  static HWY_INLINE Vector to_words(const Vector* weights) {
    const auto both =
        reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(weights[1].raw, weights[0].raw));
    return as_words(
        _mm512_permutexvar_epi16(constant_vector<std::uint16_t, in_turns<0, 16>>(), both));
  }
};

/// One byte of the bf16 that the positive fp8 code `first + index` loads as.
template <int byte, int first>
constexpr int widened_byte(int index) {
  const int code = first + index;
  const int exponent = std::max(code / 8, 1);
  const int eighths = code - (exponent - 1) * 8;
  const auto value = static_cast<float>(eighths * (1 << exponent) * 0x1p-10 / fp8_load_divisor);
  return static_cast<int>(std::bit_cast<std::uint32_t>(value) >> (16 + 8 * byte) & 0xFF);
}

/// widen() sends the first 8 of every 16 codes to its low vector, and the other 8 to its high one.
/// This permutes two rows of 32 codes beforehand, so that the result is in load_across' order.
constexpr int before_widening(int place) {
  return in_turns<0, 64>(place / 16 * 8 + place % 8 + place % 16 / 8 * 32);
}

/// The same products on an fp8 cache, whose codes are looked up 64 at a time. Needs VBMI.
struct Fp8DotProducts : Bf16DotProducts {
  static constexpr int64_t along_vectors = 2;

  /// The dims come out permuted. The overload below permutes Q's alike, so dot products are right.
  static HWY_INLINE void load_along(const Fp8* row, int64_t dim, Vector* words) {
    const VectorPair pair = widen(_mm512_loadu_si512(row + dim));
    words[0] = pair.low;
    words[1] = pair.high;
  }

  static HWY_INLINE void load_along(const hwy::bfloat16_t* row, int64_t dim, Vector* words) {
    const Vector first = as_words(_mm512_loadu_si512(row + dim));
    const Vector second = as_words(_mm512_loadu_si512(row + dim + 32));
    words[0] = {_mm512_maskz_shuffle_f32x4(0xFFFF, first.raw, second.raw, _MM_SHUFFLE(2, 0, 2, 0))};
    words[1] = {_mm512_maskz_shuffle_f32x4(0xFFFF, first.raw, second.raw, _MM_SHUFFLE(3, 1, 3, 1))};
  }

  static HWY_INLINE VectorPair load_across(const Fp8* const (&rows)[per_word], int64_t dim) {
    return widen(look_up(constant_vector<std::uint8_t, before_widening>(),
                         _mm512_castsi256_si512(_mm256_loadu_epi8(rows[0] + dim)),
                         _mm512_castsi256_si512(_mm256_loadu_epi8(rows[1] + dim))));
  }

 private:
  /// Byte i is byte indices[i] % 128 of the two tables. The intrinsic would need VBMI enabled for
  /// the whole target, where the compiler could then use it on processors without it.
  static HWY_INLINE __m512i look_up(__m512i indices, __m512i first, __m512i second) {
    asm("vpermi2b %2, %1, %0" : "+v"(indices) : "v"(first), "v"(second));
    return indices;
  }

  template <int byte>
  static HWY_INLINE __m512i widened_bytes(__m512i codes) {
    return look_up(codes, constant_vector<std::uint8_t, widened_byte<byte, 0>>(),
                   constant_vector<std::uint8_t, widened_byte<byte, 64>>());
  }

  static HWY_INLINE VectorPair widen(__m512i codes) {
    const __m512i signs = _mm512_and_si512(codes, _mm512_set1_epi8(-128));
    const __m512i low = widened_bytes<0>(codes);
    const __m512i high = _mm512_or_si512(widened_bytes<1>(codes), signs);
    return {as_words(_mm512_unpacklo_epi8(low, high)), as_words(_mm512_unpackhi_epi8(low, high))};
  }
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
