// The two functions that scores go through. Polynomials are minimax fits of the relative error.
#pragma once

#include <numbers>

#include "kernels/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

/// Coefficients come highest power first.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// 2^x for x <= 0, within 4 * 2^-24 of it. Exactly 1 at 0, and exactly 0 from -127 down to -inf.
HWY_INLINE Vector power_of_two(Vector x) {
  // Adding this rounds to an integer, and leaves the biased exponent in the lowest bits.
  const Vector shifter = splat(0x1.8p23F + 127);
  x = hn::Max(splat(-127), x);
  const Vector shifted = x + shifter;
  const Vector whole = hn::BitCast(floats, hn::ShiftLeft<23>(hn::BitCast(bits, shifted)));
  const Vector fraction = x - (shifted - shifter);
  return whole * polynomial(fraction, 0.00132647273F, 0.00967151299F, 0.0555073358F, 0.240222424F,
                            0.693147004F, 1.0F);
}

/// cap * tanh(score / cap), accurate relative to the result however small the score.
HWY_INLINE Vector soft_cap(Vector score, Vector cap, Vector inverse_cap) {
  const Vector x = hn::Abs(score * inverse_cap);
  const Vector square = x * x;
  const Vector bend = square * polynomial(square, -0.0047694901F, 0.0196649134F, -0.0533902571F,
                                          0.133265212F, -0.333330691F);
  const Vector near_zero = hn::MulAdd(score, bend, score);
  const auto is_far = hn::Gt(x, splat(0.75F));
  if (hn::AllFalse(floats, is_far)) return near_zero;

  const Vector t = power_of_two(x * splat(-2 * std::numbers::log2e_v<float>));
  const Vector far = hn::NegMulAdd(cap, (t + t) / (splat(1) + t), cap);
  return hn::IfThenElse(is_far, hn::CopySign(far, score), near_zero);
}

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
