// The spans that kernels and caches use, against the oracle's own mask.
#include "core/attention/visible_keys.h"

#include <gtest/gtest.h>

#include "core/support/random.h"
#include "reference/visibility.h"

namespace attnlab {
namespace {

constexpr int64_t span_test_keys = 12;

std::vector<Spec> mixed_specs() {
  std::vector<Spec> specs;
  for (Spec spec :
       {Spec{}, Spec{.prefix = 5}, Spec{.causal = false}, Spec{.causal = false, .lookahead = 2}}) {
    for (const std::optional<int64_t> block : {std::optional<int64_t>(), {4}}) {
      spec.local_block = block;
      spec.window.reset();
      spec.sink_tokens = 0;
      specs.push_back(spec);
      spec.window = 3;
      for (const int64_t sinks : {0, 2, 6, 20}) {
        spec.sink_tokens = sinks;
        specs.push_back(spec);
      }
    }
  }
  return specs;
}

TEST(VisibleKeys, HoldEachKeyThatTheOracleSeesExactlyOnce) {
  for (const Spec& spec : mixed_specs()) {
    for (int64_t position = -6; position < span_test_keys + 6; ++position) {
      for (int64_t key = -2; key < span_test_keys + 2; ++key) {
        int count = 0;
        for (const Segment segment : segments) {
          count += intersect(visible_keys(spec, span_test_keys, position, segment), {key, key + 1})
                       .size();
        }
        const bool seen = key >= 0 && key < span_test_keys && is_visible(spec, position, key);
        ASSERT_EQ(count, seen ? 1 : 0) << "query " << position << ", key " << key;
      }
    }
  }
}

TEST(VisibleKeys, NeverMoveLeftAsThePositionRises) {
  for (const Spec& spec : mixed_specs()) {
    for (const Segment segment : segments) {
      for (int64_t position = -6; position < span_test_keys + 6; ++position) {
        const Span before = visible_keys(spec, span_test_keys, position, segment);
        const Span after = visible_keys(spec, span_test_keys, position + 1, segment);
        ASSERT_LE(before.begin, after.begin);
        ASSERT_LE(before.end, after.end);
      }
    }
  }
}

TEST(VisibleKeys, AreCountedForARunOfQueries) {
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
    ASSERT_EQ(count_visible_keys(spec, job), seen) << "trial " << trial;
  }
}

}  // namespace
}  // namespace attnlab
