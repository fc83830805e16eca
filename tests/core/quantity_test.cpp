#include "core/support/option.h"

#include "tests/support/assertions.h"

namespace attnlab {
namespace {

template <class Quantity>
std::string reread(const char* text) {
  Quantity value;
  from_text(text, value);
  return to_text(value);
}

TEST(Quantity, SizesTakeBinaryAndDecimalUnits) {
  EXPECT_EQ(reread<Bytes>("16GiB"), "17179869184");
  EXPECT_EQ(reread<Bytes>("16g"), "17179869184");
  EXPECT_EQ(reread<Bytes>("1.5 GB"), "1500000000");
  EXPECT_EQ(reread<Bytes>("4096"), "4096");
  for (const char* bad : {"", "GiB", "-1MB", "3 bananas", "1e30", "nan"}) {
    EXPECT_THROWS(BadInput, reread<Bytes>(bad), "expected a size");
  }
}

TEST(Quantity, TimesAreMillisecondsUnlessTheySayOtherwise) {
  EXPECT_EQ(reread<Duration>("50"), "50");
  EXPECT_EQ(reread<Duration>("0.2s"), "200");
  EXPECT_EQ(reread<Duration>("30us"), "0.03");
  EXPECT_THROWS(BadInput, reread<Duration>("1h"), "expected a time");
}

}  // namespace
}  // namespace attnlab
