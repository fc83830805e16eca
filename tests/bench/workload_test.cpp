#include "bench/sweep/workload.h"

#include "bench/sweep/sample.h"
#include "core/support/random.h"
#include "reference/visibility.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

TEST(Workload, VisibleKeysMatchTheOraclesMask) {
  Random random{3};
  const auto maybe = [&](int64_t least) {
    return random.below(2) == 0 ? std::optional(least + random.below(12)) : std::nullopt;
  };
  for (int trial = 0; trial < 3000; ++trial) {
    const bool causal = random.below(2) == 0;
    const Spec spec{causal,          causal ? maybe(0).value_or(0) : 0, maybe(1),
                    random.below(8), causal ? std::nullopt : maybe(0),  maybe(1)};
    const Job job{0, 30, random.below(25), 1 + random.below(5)};
    int64_t seen = 0;
    for (int64_t key = 0; key < job.kv_len; ++key) {
      bool any = false;
      for (int64_t i = 0; i < job.q_len; ++i) any = any || is_visible(spec, job.q_offset + i, key);
      seen += any ? 1 : 0;
    }
    ASSERT_EQ(visible_keys(spec, job), seen) << "trial " << trial;
  }
}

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
