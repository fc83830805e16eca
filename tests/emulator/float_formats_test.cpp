// The vector conversions and the general one are written apart, so each checks the other.
#include "emulator/instructions/float_formats.h"

#include <gtest/gtest.h>

#include "tests/emulator/ptx_kernel.h"

namespace attnlab::emulator {
namespace {

template <class Format>
void expect_same_widening(Type type) {
  for (uint32_t bits = 0; bits < 1U << bit_width(type); ++bits) {
    const float fast = Format::to_float(bits | 0xABCD0000);
    const auto general = float(decode_float(bits, type));
    ASSERT_TRUE(std::isnan(general) ? std::isnan(fast) : float_bits(fast) == float_bits(general))
        << bits;
  }
}

/// At every value, every midpoint between two, and the floats on both sides of those.
template <class Format>
void expect_same_narrowing(Type type) {
  for (uint32_t bits = 0; bits < 0xFFFF; ++bits) {
    const float value = Format::to_float(bits),
                midpoint = value / 2 + Format::to_float(bits + 1) / 2;
    for (const float x : {value, midpoint, bits_float(float_bits(midpoint) + 1),
                          bits_float(float_bits(midpoint) - 1), 4 * value}) {
      ASSERT_EQ(Format::from_float(x), encode_float(x, type)) << x;
    }
  }
}

TEST(FloatFormats, WideningAgreesOnEveryValue) {
  expect_same_widening<Half>(Type::f16);
  expect_same_widening<Bfloat>(Type::bf16);
  expect_same_widening<E4m3>(Type::e4m3);
  expect_same_widening<E5m2>(Type::e5m2);
}

TEST(FloatFormats, NarrowingAgreesAtEveryRoundingBoundary) {
  expect_same_narrowing<Half>(Type::f16);
  expect_same_narrowing<Bfloat>(Type::bf16);
}

TEST(FloatFormats, PowerOfTwoIsWithinOneUnitInTheLastPlace) {
  constexpr uint32_t count = 1024;
  const auto input = [](uint32_t index) { return float(index) * 0.27123F - 150; };
  const std::vector<uint32_t> results =
      PtxKernel{
          .body =
              "ld.global.f32 %r0, [%mine]; ex2.approx.f32 %r0, %r0; st.global.f32 [%mine], %r0;",
          .threads = count,
          .data = per_thread([&](uint32_t index) { return float_bits(input(index)); }, count)}
          .run();
  for (uint32_t index = 0; index < count; ++index) {
    EXPECT_NEAR(results[index], float_bits(float(std::exp2(double{input(index)}))), 1)
        << input(index);
  }
}

}  // namespace
}  // namespace attnlab::emulator
