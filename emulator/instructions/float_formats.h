// Floating-point formats as bits. The inline functions have no branches, so that loops over lanes
// become vector code; `encode_float` and `decode_float` are slow and cover every case.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "emulator/ptx/types.h"

namespace attnlab::emulator {

enum class Rounding { nearest_even, toward_zero, down, up, nearest_away };

long double round_to_integer(long double value, Rounding rounding);
long double decode_float(uint64_t bits, Type type);
/// With `finite`, what is too large becomes the largest finite value.
uint64_t encode_float(long double value, Type type, Rounding rounding = Rounding::nearest_even,
                      bool finite = false);
/// The type of each half of a packed pair; any other type is its own element.
Type element_of(Type type);

/// `condition ? a : b`, in a form that the compiler does not turn into a branch.
inline uint32_t select_bits(bool condition, uint32_t a, uint32_t b) {
  return b ^ ((a ^ b) & (0 - uint32_t{condition}));
}
inline uint32_t float_bits(float value) { return std::bit_cast<uint32_t>(value); }
inline float bits_float(uint32_t bits) { return std::bit_cast<float>(bits); }

/// Each 16-bit format reads the low half of a word, and rounds to the nearest even.
struct Half {
  static constexpr uint32_t one = 0x3C00;

  static float to_float(uint32_t bits) {
    constexpr uint32_t rebias = 112 << 23, smallest_normal = 113 << 23;
    const uint32_t magnitude = (bits & 0x7FFF) << 13, exponent = bits & 0x7C00;
    const uint32_t normal = magnitude + select_bits(exponent == 0x7C00, 2 * rebias, rebias);
    const float subnormal = bits_float(magnitude + smallest_normal) - bits_float(smallest_normal);
    return bits_float(select_bits(exponent == 0, float_bits(subnormal), normal) | (bits & 0x8000)
                                                                                      << 16);
  }

  static uint32_t from_float(float value) {
    const int32_t magnitude = int32_t(float_bits(value) & 0x7FFFFFFF);
    // Adding 0.5 rounds to a multiple of 2^-24, which is the spacing of subnormal halves.
    const uint32_t subnormal = float_bits(std::fabs(value) + 0.5F) - float_bits(0.5F);
    const uint32_t normal =
        (uint32_t(magnitude) - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    const uint32_t finite = select_bits(magnitude < 113 << 23, subnormal, normal);
    const uint32_t rounded = select_bits(magnitude < 143 << 23, finite, 0x7C00);
    return select_bits(magnitude > 0x7F800000, 0x7FFF,
                       rounded | (float_bits(value) >> 16 & 0x8000));
  }
};

struct Bfloat {
  static constexpr uint32_t one = 0x3F80;

  static float to_float(uint32_t bits) { return bits_float(bits << 16); }

  static uint32_t from_float(float value) {
    const uint32_t bits = float_bits(value);
    return select_bits(std::isnan(value), 0x7FFF, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
  }
};

struct TensorFloat {
  static float to_float(uint32_t bits) { return bits_float(bits & 0xFFFFE000); }
};

/// The 8-bit formats read the low byte.
struct E4m3 {
  static float to_float(uint32_t bits) {
    const uint32_t as_half = (bits & 0x80) << 8 | (bits & 0x7F) << 7;
    return Half::to_float(select_bits((bits & 0x7F) == 0x7F, 0x7FFF, as_half)) * 256;
  }
};

struct E5m2 {
  static float to_float(uint32_t bits) { return Half::to_float(bits << 8); }
};

/// Every sum of products that one instruction forms of these is exact as a float.
template <class Byte>
struct SmallInteger {
  static float to_float(uint32_t bits) { return Byte(bits); }
};

template <class Format>
uint32_t pack_pair(float low, float high) {
  return Format::from_float(low) | Format::from_float(high) << 16;
}

template <class Real>
Real flush_subnormal(Real value) {
  return std::fabs(value) < std::numeric_limits<Real>::min() ? std::copysign(Real{0}, value)
                                                             : value;
}

/// Into [0, 1]; NaN becomes 0.
template <class Real>
Real saturate(Real value) {
  return value > 0 ? (value < 1 ? value : 1) : 0;
}

/// PTX's `min` or `max`: -0 is below +0, and a single NaN is ignored unless `propagates`.
template <bool maximum, class Real>
Real extreme_of(Real a, Real b, bool propagates) {
  const bool a_below = (a < b) | ((a == b) & (std::copysign(Real{1}, a) < 0));
  const Real ordered = a_below == maximum ? b : a;
  const Real unless_a = std::isnan(b) ? (propagates ? b : a) : ordered;
  return std::isnan(a) ? (propagates ? a : b) : unless_a;
}

/// `.xorsign.abs`: the extreme of the magnitudes, with the sign of the product.
template <bool maximum>
float signed_extreme_of(float a, float b, bool propagates) {
  return std::copysign(extreme_of<maximum>(std::fabs(a), std::fabs(b), propagates),
                       bits_float(float_bits(a) ^ float_bits(b)));
}

}  // namespace attnlab::emulator
