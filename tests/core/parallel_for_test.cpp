#include "core/support/parallel_for.h"

#include "tests/support/assertions.h"

namespace attnlab {
namespace {

TEST(ParallelFor, CallsEachIndexOnceOnAThreadInRange) {
  std::vector<int> calls(1000);
  parallel_for(1000, 3, [&](int64_t index, int thread) { calls[index] += thread < 3 ? 1 : 100; });
  EXPECT_THAT(calls, testing::Each(1));
}

TEST(ParallelFor, CarriesAnExceptionOut) {
  const auto body = [](int64_t index, int) {
    if (index == 7) throw BadInput("seven");
  };
  EXPECT_THROWS(BadInput, parallel_for(100, 2, body), "seven");
}

}  // namespace
}  // namespace attnlab
