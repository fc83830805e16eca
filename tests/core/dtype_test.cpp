#include "core/support/dtype.h"

#include <cmath>

#include "tests/support/assertions.h"

namespace attnlab {
namespace {

TEST(Dtype, RoundsTiesToEven) {
  EXPECT_EQ(rounded(DType::bf16, 257), 256);
  EXPECT_EQ(rounded(DType::bf16, 259), 260);
  EXPECT_EQ(rounded(DType::f16, 2049), 2048);
  EXPECT_EQ(rounded(DType::f16, 2051), 2052);
  EXPECT_EQ(rounded(DType::fp8, 17), 16);
  EXPECT_EQ(rounded(DType::fp8, 19), 20);
  EXPECT_EQ(rounded(DType::fp8, 31), 32);
}

TEST(Dtype, Fp8SaturatesAndHasSubnormals) {
  EXPECT_EQ(rounded(DType::fp8, 1e9), 448);
  EXPECT_EQ(rounded(DType::fp8, -INFINITY), -448);
  EXPECT_EQ(rounded(DType::fp8, 0x1p-9), 0x1p-9);
  EXPECT_EQ(rounded(DType::fp8, 0x1p-10), 0);
  EXPECT_TRUE(std::isnan(rounded(DType::fp8, NAN)));
}

TEST(Dtype, EveryFp8CodeRoundTrips) {
  for (int code = 0; code < 256; ++code) {
    const auto stored = static_cast<std::uint8_t>(code);
    double value = 0;
    std::uint8_t again = 0;
    widen(DType::fp8, &stored, {&value, 1});
    narrow(DType::fp8, {&value, 1}, &again);
    EXPECT_EQ(again & 0x7f, code & 0x7f);
    EXPECT_EQ(std::isnan(value), (code & 0x7f) == 0x7f);
    EXPECT_TRUE(std::isnan(value) || again == code);
  }
}

}  // namespace
}  // namespace attnlab
