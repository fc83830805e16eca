// Floats of eight bits or fewer.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "core/support/host_device.h"

namespace attnlab {

/// Rounds to nearest even, and saturates. Codes past the largest number are NaN, but for an
/// infinity that follows it directly.
template <int exponent_bits, int mantissa_bits, int largest_code, bool has_infinity = false>
class SmallFloat {
 public:
  SmallFloat() = default;

  ATTNLAB_HOST_DEVICE explicit SmallFloat(float value) : code(std::signbit(value) ? sign : 0) {
    if (std::isnan(value)) {
      code |= sign - 1;
      return;
    }
    const float magnitude = std::min(std::abs(value), largest());
    const int exponent = std::max((std::bit_cast<int>(magnitude) >> 23) - 127, int{least_exponent});
    // A mantissa that rounds up to the next power of two carries into the exponent by itself.
    const auto steps = static_cast<int>(std::rint(magnitude * power(mantissa_bits - exponent)));
    code |= ((exponent - least_exponent) << mantissa_bits) + steps;
  }

  ATTNLAB_HOST_DEVICE explicit operator float() const {
    const float magnitude = magnitude_of(code & (sign - 1));
    return (code & sign) != 0 ? -magnitude : magnitude;
  }

  static constexpr float largest() { return magnitude_of(largest_code); }

  std::uint8_t code = 0;

 private:
  static constexpr int sign = 1 << (exponent_bits + mantissa_bits);
  static constexpr int least_exponent = 2 - (1 << (exponent_bits - 1));

  static constexpr float power(int exponent) {
    return std::bit_cast<float>((exponent + 127) << 23);
  }

  static constexpr float magnitude_of(int bits) {
    if (has_infinity && bits == largest_code + 1) return std::numeric_limits<float>::infinity();
    if (bits > largest_code) return std::numeric_limits<float>::quiet_NaN();
    const int binade = std::max(bits >> mantissa_bits, 1) - 1;
    return static_cast<float>(bits - (binade << mantissa_bits)) *
           power(least_exponent + binade - mantissa_bits);
  }
};

using E4m3 = SmallFloat<4, 3, 0x7e>;
using E5m2 = SmallFloat<5, 2, 0x7b, true>;
using E2m1 = SmallFloat<2, 1, 0x7>;

/// A power of two, for scales. It rounds up, so that no value saturates.
class E8m0 {
 public:
  E8m0() = default;
  ATTNLAB_HOST_DEVICE explicit E8m0(float value)
      : code_(std::min((std::bit_cast<std::uint32_t>(std::abs(value)) + 0x7fffff) >> 23, 255U)) {}

  ATTNLAB_HOST_DEVICE explicit operator float() const {
    return code_ == 255 ? std::numeric_limits<float>::quiet_NaN() : std::ldexp(1.0F, code_ - 127);
  }

 private:
  std::uint8_t code_ = 0;
};

}  // namespace attnlab
