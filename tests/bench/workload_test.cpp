#include "bench/sweep/workload.h"

#include "bench/sweep/verify.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

TEST(Sample, HoldsTheEdgesOfALargePhase) {
  Point point{.batch = 3, .context = 100, .prompt = 4000};
  point.layer.spec.window = 1024;
  const Sample sample(point, Phase::prefill, Verify::sample, 1);
  const std::vector<int64_t> first = sample.positions(0, 100, 4000);
  EXPECT_THAT(first,
              testing::IsSupersetOf({100, 111, 112, 611, 612, 1023, 1024, 3683, 3684, 4099}));
  EXPECT_LT(first.size(), 100);
  EXPECT_THAT(sample.positions(1, 100, 4000), testing::Not(testing::IsEmpty()));
  EXPECT_THAT(sample.positions(2, 100, 4000), testing::IsSupersetOf({100, 4099}));
  EXPECT_EQ(Sample(point, Phase::prefill, Verify::full, 1).positions(1, 100, 4000).size(), 4000);
}

}  // namespace
}  // namespace attnlab
