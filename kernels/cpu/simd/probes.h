// Loops that do one thing only, to find how fast the machine can do it.
#pragma once

#include "kernels/cpu/simd/products.h"
#include "kernels/cpu/targets.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

template <class Products>
double spin(int64_t rounds) {
  // Enough independent chains to hide the latency. They start from a volatile and end in one, so
  // that the compiler cannot fold them away.
  constexpr int chains = registers * 3 / 4;
  volatile float opaque = 0x1.234p-10F;
  const Vector factor = splat(opaque);
  Vector sums[chains];
  HWY_UNROLL(32)
  for (Vector& sum : sums) sum = splat(opaque);
  for (int64_t round = 0; round < rounds; ++round) {
    HWY_UNROLL(32)
    for (Vector& sum : sums) sum = Products::multiply_add(factor, factor, sum);
  }
  HWY_UNROLL(32)
  for (const Vector& sum : sums) opaque = hn::GetLane(sum);
  return 2.0 * Products::per_word * lanes * chains * rounds;
}

/// Returns the sum of the data. Several streams at once keep more reads in flight than one does.
inline float read_all(const float* data, int64_t count, bool with_prefetch) {
  constexpr int64_t streams = 8;
  constexpr int64_t line = 64 / sizeof(float);
  constexpr int64_t distance = 64 * line;
  const int64_t length = count / streams;
  Vector sums[streams];
  HWY_UNROLL(8)
  for (Vector& sum : sums) sum = splat(0);
  for (int64_t at = 0; at < length; at += line) {
    HWY_UNROLL(8)
    for (int64_t stream = 0; stream < streams; ++stream) {
      const float* const from = data + stream * length + at;
      if (with_prefetch && at + distance < length) prefetch(from + distance);
      for (int64_t i = 0; i < line; i += lanes) sums[stream] += load(from + i);
    }
  }
  Vector total = splat(0);
  HWY_UNROLL(8)
  for (const Vector& sum : sums) total += sum;
  return hn::GetLane(hn::SumOfLanes(floats, total));
}

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
