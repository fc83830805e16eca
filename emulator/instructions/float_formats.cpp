#include "emulator/instructions/float_formats.h"

#include <algorithm>

namespace attnlab::emulator {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64, "conversions hold 64-bit integers");

struct FloatFormat {
  int exponent_bits, fraction_bits;
  /// Without infinity, the top exponent holds numbers too, and only all ones is NaN.
  bool has_infinity = true;
  /// Unused low bits.
  int padding = 0;

  int min_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  uint64_t sign() const { return uint64_t{1} << (exponent_bits + fraction_bits); }
  uint64_t largest() const {
    return sign() - 1 - (has_infinity ? uint64_t{1} << fraction_bits : 1);
  }
};

FloatFormat format_of(Type type) {
  if (type == Type::e4m3) return {4, 3, false};
  if (type == Type::e5m2) return {5, 2};
  if (type == Type::f16) return {5, 10};
  if (type == Type::bf16) return {8, 7};
  if (type == Type::tf32) return {8, 10, true, 13};
  if (type == Type::f32) return {8, 23};
  return {11, 52};
}

}  // namespace

Type element_of(Type type) {
  if (type == Type::f16x2) return Type::f16;
  if (type == Type::bf16x2) return Type::bf16;
  if (type == Type::e4m3x2) return Type::e4m3;
  return type == Type::e5m2x2 ? Type::e5m2 : type;
}

long double round_to_integer(long double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::toward_zero:
      return std::trunc(value);
    case Rounding::down:
      return std::floor(value);
    case Rounding::up:
      return std::ceil(value);
    case Rounding::nearest_away:
      return std::round(value);
    default:
      return std::rint(value);
  }
}

long double decode_float(uint64_t bits, Type type) {
  const FloatFormat format = format_of(type);
  bits >>= format.padding;
  const uint64_t magnitude = bits & (format.sign() - 1);
  long double value = NAN;
  if (magnitude <= format.largest()) {
    const uint64_t scale = std::max<uint64_t>(magnitude >> format.fraction_bits, 1) - 1;
    value = std::ldexp(static_cast<long double>(magnitude - (scale << format.fraction_bits)),
                       int(scale) + format.min_exponent() - format.fraction_bits);
  } else if (format.has_infinity && magnitude == format.largest() + 1) {
    value = INFINITY;
  }
  return (bits & format.sign()) != 0 ? -value : value;
}

uint64_t encode_float(long double value, Type type, Rounding rounding, bool finite) {
  const FloatFormat format = format_of(type);
  if (std::isnan(value)) return (format.sign() - 1) << format.padding;
  const bool negative = std::signbit(value);
  uint64_t magnitude = format.largest() + 1;
  if (!std::isinf(value)) {
    const int exponent = std::max(std::ilogb(value), format.min_exponent());
    const long double units =
        round_to_integer(std::ldexp(value, format.fraction_bits - exponent), rounding);
    // The leading bit, and any carry from rounding, add to the exponent's field.
    const uint64_t scale = std::min(exponent - format.min_exponent(), 1 << format.exponent_bits);
    magnitude = std::min(magnitude, (scale << format.fraction_bits) + uint64_t(std::fabs(units)));
    finite |=
        rounding == Rounding::toward_zero || rounding == (negative ? Rounding::up : Rounding::down);
  }
  if (finite) magnitude = std::min(magnitude, format.largest());
  return (magnitude | (negative ? format.sign() : 0)) << format.padding;
}

}  // namespace attnlab::emulator
