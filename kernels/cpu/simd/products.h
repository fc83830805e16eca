// The two kinds of arithmetic behind Q·K and P·V. Both multiply 32-bit words, kept in floats, and
// sum in float32. A word holds `per_word` neighbours along the axis that is summed over: dims in
// Q·K, keys in P·V.
#pragma once

#include "kernels/cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

/// Q·K is summed in runs of this many terms to a lane. If the terms are alike, the rounding errors
/// of a longer run could pass the bound.
inline constexpr int64_t dot_run = 64;

/// 2 * lanes consecutive words.
struct VectorPair {
  Vector low;
  Vector high;
};

/// A word is one element, widened to float32.
struct FloatProducts {
  static constexpr int64_t per_word = 1;
  /// The rounding errors of a longer running sum could pass the bound for float32.
  static constexpr int64_t tile_keys = 64;

  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
    return hn::MulAdd(a, b, sum);
  }

  template <class Element>
  static HWY_INLINE Vector load_along(const Element* row) {
    return load(row);
  }

  /// One word for each dim, from `per_word` rows.
  template <class Element>
  static HWY_INLINE VectorPair load_across(const Element* const (&rows)[per_word]) {
    return {load(rows[0]), load(rows[0] + lanes)};
  }

  static HWY_INLINE Vector weight(Vector exponent) { return power_of_two(exponent); }

  static HWY_INLINE Vector to_words(const Vector* weights) { return weights[0]; }
};

#if HWY_TARGET == HWY_AVX3

/// A word is two bf16. vdpbf16ps does twice the work of a multiply-add, and needs no widening.
struct Bf16DotProducts {
  static constexpr int64_t per_word = 2;
  static constexpr int64_t tile_keys = 128;

  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
    return {_mm512_dpbf16_ps(sum.raw, reinterpret_cast<__m512bh>(a.raw),
                             reinterpret_cast<__m512bh>(b.raw))};
  }

  static HWY_INLINE Vector load_along(const hwy::bfloat16_t* row) { return {_mm512_loadu_ps(row)}; }

  static HWY_INLINE VectorPair load_across(const hwy::bfloat16_t* const (&rows)[per_word]) {
    const __m512i first = _mm512_loadu_si512(rows[0]);
    const __m512i second = _mm512_loadu_si512(rows[1]);
    return {{_mm512_castsi512_ps(_mm512_permutex2var_epi16(first, pairing(0, 32), second))},
            {_mm512_castsi512_ps(_mm512_permutex2var_epi16(first, pairing(16, 48), second))}};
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
    return {_mm512_castsi512_ps(_mm512_permutexvar_epi16(pairing(0, 16), both))};
  }

 private:
  /// The permutation that puts elements low + i and high + i in word i.
  static HWY_INLINE __m512i pairing(int low, int high) {
    const __m512i word = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    return _mm512_add_epi32(_mm512_mullo_epi32(word, _mm512_set1_epi32(0x10001)),
                            _mm512_set1_epi32(high << 16 | low));
  }
};

#endif

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
