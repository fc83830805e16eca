#include <gtest/gtest.h>

#include "kernels/cpu/paged_rows.h"

namespace attnlab::cpu {
namespace {

TEST(Tiles, EndOnTheGridOrWithTheKeys) {
  EXPECT_EQ(tile_from(70, {70, 200}, 64), (Span{70, 128}));
  EXPECT_EQ(tile_from(192, {70, 200}, 64), (Span{192, 200}));
  EXPECT_TRUE(tile_from(200, {70, 200}, 64).empty());
}

TEST(PagedRows, PaddingRepeatsTheOutermostKeys) {
  const std::vector<std::int32_t> table = {0, 0, 0, 7, 1 << 30, 2};
  const PagedRows rows(&table[3], 2, {.page = 100, .token = 10});
  std::vector<int64_t> offsets(8);
  rows.locate({1, 5}, {0, 8}, offsets.data());
  constexpr int64_t far = int64_t{100} << 30;
  EXPECT_EQ(offsets, (std::vector<int64_t>{710, 710, far, far + 10, 200, 200, 200, 200}));
}

}  // namespace
}  // namespace attnlab::cpu
