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

TEST(Sample, HoldsTheFirstAndTheLastOfTheMixedRequests) {
  const Point point{.batch = 2, .context = 4000, .prompt = 512, .mixed = 9};
  for (const RequestId request : {2, 10}) {
    EXPECT_THAT(Sample(point, Phase::prefill, Verify::sample, 1).positions(request, 4000, 1),
                testing::ElementsAre(4000));
  }
}

TEST(RoughEffort, CountsTheMixedRequestsInThePrefillAlone) {
  const Point alone{.context = 99, .prompt = 8, .decode = 2};
  Point mixed = alone;
  mixed.mixed = 3;
  const auto more = [&](Phase phase) {
    return rough_effort(mixed, phase).flops - rough_effort(alone, phase).flops;
  };
  EXPECT_EQ(more(Phase::prefill), 3 * 100 * 32 * 4 * 128);
  EXPECT_EQ(more(Phase::decode), 0);
}

}  // namespace
}  // namespace attnlab
