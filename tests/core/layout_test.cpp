#include "core/cache/layout.h"

#include <set>

#include "core/support/option.h"
#include "core/support/random.h"
#include "tests/support/assertions.h"

namespace attnlab {
namespace {

/// 2 heads, keys of 8 and values of 6, in 5 pages of 4 tokens.
Geometry small_geometry(CacheOptions options) {
  options.page_size = 4;
  return lay_out({2, 2, 8, 6}, options, 5);
}

std::string strides_of(const Geometry& geometry) {
  return to_text(geometry.layout.k) + " " + to_text(geometry.layout.v);
}

TEST(Layout, SeparateTensors) {
  EXPECT_EQ(strides_of(small_geometry({.layout = Layout::nhd})), "64:16:8 48:12:6");
  EXPECT_EQ(strides_of(small_geometry({.layout = Layout::hnd})), "64:8:32 48:6:24");
}

TEST(Layout, FusedAndLayeredShareTheirPages) {
  const Geometry fused = small_geometry({.layout = Layout::fused});
  EXPECT_EQ(strides_of(fused), "112:16:8 112:12:6");
  EXPECT_EQ(fused.v_offset - fused.k_offset, 64);
  EXPECT_EQ(fused.bytes, 5 * 112 * 2);
  const Geometry layered = small_geometry({.layout = Layout::layered});
  EXPECT_EQ(strides_of(layered), "448:16:8 448:12:6");
  EXPECT_EQ(layered.k_offset, 112);
}

TEST(Layout, PadsAddToTheirStrides) {
  EXPECT_EQ(strides_of(small_geometry({.token_pad = 1, .page_pad = 3})), "71:17:8 55:13:6");
  EXPECT_EQ(strides_of(small_geometry({.layout = Layout::hnd, .token_pad = 1})), "72:9:36 56:7:28");
}

TEST(Layout, RefusesExactlyTheStridesThatOverlap) {
  Random random{1};
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const Strides strides{random.below(40), random.below(40), random.below(40)};
    std::set<int64_t> elements;
    for (int64_t i = 0; i < 3 * 4 * 2 * 2; ++i) {
      elements.insert(i % 3 * strides.page + i / 3 % 4 * strides.token + i / 12 % 2 * strides.head +
                      i / 24);
    }
    const CacheOptions options{.layout = Layout::custom, .page_size = 4, .k_strides = strides};
    if (elements.size() == 48) {
      EXPECT_NO_THROW(lay_out({2, 2, 2, 2}, options, 3)) << to_text(strides);
    } else {
      EXPECT_THROWS(BadInput, lay_out({2, 2, 2, 2}, options, 3), "overlap") << to_text(strides);
      ++refused;
    }
  }
  EXPECT_THAT(refused, testing::AllOf(testing::Gt(200), testing::Lt(1800)));
}

TEST(Layout, RefusesASizeThatOverflows) {
  EXPECT_THROWS(BadInput, lay_out({}, {}, int64_t{1} << 60), "overflows");
}

}  // namespace
}  // namespace attnlab
