#include <gtest/gtest.h>

#include "kernels/cpu/paged_rows.h"
#include "kernels/cpu/tile_order.h"

namespace attnlab::cpu {
namespace {

TEST(Tiles, EndOnTheGridOrWithTheKeys) {
  for (const CodePath code_path : {CodePath::prefill, CodePath::decode}) {
    EXPECT_EQ(tile_from(code_path, {70, 200}, 64), (Span{70, 128}));
    EXPECT_EQ(tile_from(code_path, {192, 200}, 64), (Span{192, 200}));
    EXPECT_TRUE(tile_from(code_path, {200, 200}, 64).empty());
  }
}

TEST(Tiles, AShortWindowIsOneTileOfADecode) {
  const Span window{873, 873 + max_tile_keys};
  EXPECT_EQ(tile_from(CodePath::decode, window, max_tile_keys), window);
  EXPECT_EQ(padded_tile(window), window);
  EXPECT_EQ(tile_from(CodePath::prefill, window, max_tile_keys), (Span{873, 896}));
  EXPECT_EQ(padded_tile({873, 890}), (Span{872, 896}));
}

TEST(Tiles, EachKeyHasASlotOfItsOwn) {
  for (int64_t keys = key_step; keys <= max_tile_keys; keys += key_step) {
    const std::uint8_t* const slots = key_slots(CodePath::decode, {3, 3 + keys});
    EXPECT_TRUE(std::is_permutation(slots, slots + keys, key_slots(CodePath::prefill, {0, keys})));
  }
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
