#include "tests/kernels/cpu/primitives.h"

#include "kernels/cpu/simd/lane_sums.h"
#include "kernels/cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {
namespace {

void apply_power_of_two(std::span<float> values) {
  for (size_t i = 0; i < values.size(); i += lanes)
    store(power_of_two(load(&values[i])), &values[i]);
}

void apply_soft_cap(std::span<float> values, float cap) {
  for (size_t i = 0; i < values.size(); i += lanes) {
    store(soft_cap(load(&values[i]), splat(cap), splat(1 / cap)), &values[i]);
  }
}

template <class Element>
void round_trip_as(std::span<float> values) {
  for (size_t i = 0; i < values.size(); i += lanes) {
    Element stored[lanes];
    store(load(&values[i]), stored);
    store(load(stored), &values[i]);
  }
}

void apply_round_trip(std::span<float> values, DType dtype) {
  if (dtype == DType::f16) return round_trip_as<hwy::float16_t>(values);
  round_trip_as<hwy::bfloat16_t>(values);
}

void apply_transpose(float* values) {
  float square[lanes * lanes];
  std::memcpy(square, values, sizeof square);
  transpose_square(square, lanes, values, lanes);
}

void apply_sum_four(const float* values, float* sums) {
  Vector vectors[4];
  for (int64_t i = 0; i < 4; ++i) vectors[i] = load(values + i * lanes);
  FourSums four;
  four.start(vectors);
  four.finish(sums);
}

}  // namespace
}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// This runs at start-up on any processor, so it stands outside the target's instruction set.
namespace attnlab::cpu::HWY_NAMESPACE {
const auto registered =
    primitives_by_target().emplace(HWY_TARGET == HWY_AVX3   ? "avx512"
                                   : HWY_TARGET == HWY_AVX2 ? "avx2"
                                   : HWY_TARGET == HWY_NEON ? "neon"
                                                            : "portable",
                                   Primitives{lanes, apply_power_of_two, apply_soft_cap,
                                              apply_round_trip, apply_transpose, apply_sum_four});
}
