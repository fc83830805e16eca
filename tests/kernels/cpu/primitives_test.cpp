#include "tests/kernels/cpu/primitives.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/cpu/targets.h"

namespace attnlab::cpu {

std::map<std::string, Primitives>& primitives_by_target() {
  static std::map<std::string, Primitives> table;
  return table;
}

namespace {

constexpr double float_roundoff = 0x1p-24;
constexpr float float_infinity = std::numeric_limits<float>::infinity();

std::vector<std::string> runnable_targets() {
  std::vector<std::string> names;
  for (const Target& target : available_targets()) {
    if (primitives_by_target().contains(target.name)) names.push_back(target.name);
  }
  return names;
}

std::vector<float> evenly_from(double first, double last) {
  std::vector<float> values(1 << 15);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(first + (last - first) * i / (values.size() - 1));
  }
  return values;
}

class SimdPrimitives : public testing::TestWithParam<std::string> {
 protected:
  static const Primitives& simd() { return primitives_by_target().at(GetParam()); }
};

TEST_P(SimdPrimitives, PowerOfTwoIsWithinFourRoundings) {
  for (const double lowest : {-1.0, -126.0}) {
    const std::vector<float> exponents = evenly_from(lowest, 0);
    std::vector<float> powers = exponents;
    simd().power_of_two(powers);
    for (size_t i = 0; i < powers.size(); ++i) {
      ASSERT_NEAR(powers[i] / std::exp2(double{exponents[i]}), 1, 4 * float_roundoff)
          << exponents[i];
    }
  }
}

TEST_P(SimdPrimitives, PowerOfTwoIsExactAtItsEnds) {
  std::vector<float> values = {0, -127, -1000, -3e38F, -float_infinity};
  values.resize(16, -0.0F);
  simd().power_of_two(values);
  std::vector<float> expected = {1, 0, 0, 0, 0};
  expected.resize(16, 1);
  EXPECT_EQ(values, expected);
}

TEST_P(SimdPrimitives, SoftCapKeepsItsRelativeAccuracyFromTinyScoresToHuge) {
  constexpr float cap = 50;
  for (const double largest : {1e-20, 1e-3, 60.0, 1e3, 3e38}) {
    const std::vector<float> scores = evenly_from(-largest, largest);
    std::vector<float> capped = scores;
    simd().soft_cap(capped, cap);
    for (size_t i = 0; i < scores.size(); ++i) {
      const double expected = cap * std::tanh(double{scores[i]} / cap);
      ASSERT_NEAR(capped[i] / expected, 1, 5 * float_roundoff) << scores[i];
    }
  }
}

TEST_P(SimdPrimitives, StoresRoundToNearestEven) {
  // Steps of 2^-14 of the range hit ties, and the smallest range is subnormal in f16.
  for (const DType dtype : {DType::f16, DType::bf16}) {
    for (const double range : {0x1p-14, 1.0, 0x1p15}) {
      const std::vector<float> values = evenly_from(-range, range * (1 - 0x1p-14));
      std::vector<float> stored = values;
      simd().round_trip(stored, dtype);
      for (size_t i = 0; i < values.size(); ++i) {
        ASSERT_EQ(stored[i], rounded(dtype, values[i])) << name_of(dtype) << ' ' << values[i];
      }
    }
  }
}

TEST_P(SimdPrimitives, InfinitiesAndNaNStayWhatTheyAre) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    std::vector<float> values{INFINITY, -INFINITY, 65519, 65520, -1e6F, NAN};
    values.resize(16);
    std::vector<float> stored = values;
    simd().round_trip(stored, dtype);
    for (size_t i = 0; i < 5; ++i)
      EXPECT_EQ(stored[i], rounded(dtype, values[i])) << name_of(dtype) << ' ' << values[i];
    EXPECT_TRUE(std::isnan(stored[5])) << name_of(dtype);
  }
}

TEST_P(SimdPrimitives, TransposeSwapsLanesAndVectors) {
  const int64_t lanes = simd().lanes;
  std::vector<float> square(lanes * lanes);
  std::iota(square.begin(), square.end(), 0);
  simd().transpose(square.data());
  for (int64_t i = 0; i < lanes * lanes; ++i) {
    const int64_t mirrored = i % lanes * lanes + i / lanes;
    ASSERT_EQ(square[i], mirrored);
  }
}

TEST_P(SimdPrimitives, SumFourCountsEveryLaneOnce) {
  const int64_t lanes = simd().lanes;
  std::vector<float> vectors;
  for (int vector = 0; vector < 4; ++vector) {
    for (int lane = 0; lane < lanes; ++lane) vectors.push_back((vector + 1) << lane);
  }
  std::vector<float> sums(4);
  simd().sum_four(vectors.data(), sums.data());
  const float all = (1 << lanes) - 1;
  EXPECT_EQ(sums, std::vector({all, 2 * all, 3 * all, 4 * all}));
}

INSTANTIATE_TEST_SUITE_P(Every, SimdPrimitives, testing::ValuesIn(runnable_targets()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace attnlab::cpu
