#include "kernels/cpu/visibility.h"

#include <gtest/gtest.h>

#include "kernels/cpu/paged_rows.h"
#include "reference/visibility.h"

namespace attnlab::cpu {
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

TEST(Tiles, EndOnTheGridOrWithTheKeys) {
  EXPECT_EQ(tile_from(70, {70, 200}, 64), (Span{70, 128}));
  EXPECT_EQ(tile_from(192, {70, 200}, 64), (Span{192, 200}));
  EXPECT_TRUE(tile_from(200, {70, 200}, 64).empty());
}

TEST(PagedRows, PaddingRepeatsTheOutermostKeys) {
  const std::vector<std::int32_t> table = {0, 0, 0, 7, 1 << 30, 2};
  const Problem problem{.pages = {.page_size = 2}, .table_width = 3};
  const PagedRows rows(problem, {.page_table = table.data()}, 1, {.page = 100, .token = 10});
  std::vector<int64_t> offsets(8);
  rows.locate({1, 5}, {0, 8}, offsets.data());
  constexpr int64_t far = int64_t{100} << 30;
  EXPECT_EQ(offsets, (std::vector<int64_t>{710, 710, far, far + 10, 200, 200, 200, 200}));
}

}  // namespace
}  // namespace attnlab::cpu
