// What is particular to `cuda-hopper`: its tiles, its stream of tasks, its boxes and its refusals.
#include "kernels/cuda/hopper/tiles.h"
#include "tests/kernels/cuda/tensor_cores.h"

namespace attnlab {
namespace {

class CudaHopper : public TensorCores {};

TEST_P(CudaHopper, EveryInstanceWithEveryOptionAtOnce) {
  for (const cuda::HopperTile& tile : cuda::hopper_tiles) {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      Layer layer = with_every_option(tile.dim, dtype);
      layer.spec.window = 420;  // enough tiles to go round every ring
      const Case item = random_case(layer, {{tile.rows / 3, 800}, {6, 0}}, tile.dim);
      const char* splits = dtype == DType::f16 ? "1" : "3";
      EXPECT_TRUE(within_bound(run(item, {.tuning = {{"tile", tile.name()}, {"splits", splits}}}),
                               expect(item)))
          << variant_ << ", dim " << tile.dim;
      EXPECT_THAT(variant_, testing::StartsWith("hopper" + tile.name()));
    }
  }
}

/// Several tasks to each multiprocessor, of no key tiles and more, so that the rings and the turns
/// are in every state when the next one starts.
TEST_P(CudaHopper, BlocksGoFromTaskToTask) {
  const Layer layer = {.q_heads = 50, .kv_heads = 50, .head_dim = 64, .v_dim = 64};
  const Case item = random_case(
      layer, {{2, 5}, {2, 0}, {2, 130}, {2, 70}, {2, 0}, {2, 260}, {2, 9}, {2, 0}, {2, 1}}, 1);
  const Expected expected = expect(item);
  for (const cuda::HopperTile& tile : cuda::hopper_tiles) {
    if (tile.dim != 64) continue;
    EXPECT_TRUE(
        within_bound(run(item, {.tuning = {{"tile", tile.name()}, {"path", "prefill"}}}), expected))
        << variant_;
  }
}

/// At dim 256 Q has one buffer, which the next task takes as soon as a single tile has used it.
TEST_P(CudaHopper, TasksOfOneTileFollowEachOtherInEveryTile) {
  kernel_->device().use_one_processor(true);
  for (const cuda::HopperTile& tile : cuda::hopper_tiles) {
    const Case item =
        random_case(one_kv_head(1, tile.dim), {{2, 5}, {2, 2}, {1, 0}, {2, 140}, {2, 9}}, 1);
    EXPECT_TRUE(within_bound(run(item, {.tuning = {{"tile", tile.name()}, {"path", "prefill"}}}),
                             expect(item)))
        << variant_;
  }
  kernel_->device().use_one_processor(false);
}

/// Tiles that lie within a page, and those that the end of a page or of the keys cuts.
TEST_P(CudaHopper, BoxesAroundEveryKindOfEdge) {
  Layer layer = one_kv_head(2, 128, {.window = 277, .sink_tokens = 5});
  layer.alibi_slopes = {0.002F, 0};
  const Case item = random_case(layer, {{10, 419}, {40, 600}}, 1);
  const Expected expected = expect(item);
  for (const int64_t page_size : {1, 16, 17, 127, 128, 129, 256, 257, 1000})
    EXPECT_TRUE(within_bound(run(item, {}, {.page_size = page_size}), expected)) << page_size;
}

TEST_P(CudaHopper, VariantNamesWhatRan) {
  run(random_case(one_kv_head(4, 128), {{20, 20}, {1, 1024}}, 1));
  EXPECT_EQ(variant_, "hopper128x128x2+decode16x64+split");
}

TEST_P(CudaHopper, BatchInvariantBitsAreThoseOfARequestAlone) {
  // Alone, the first request is split in two. Its tile of Q reaches into the next request's rows.
  const Layer layer = {.q_heads = 32, .kv_heads = 32, .head_dim = 64, .v_dim = 64};
  const Case batch = random_case(layer, {{17, 1024}, {17, 1100}, {1, 9}}, 1);
  const Case first = {
      layer, {{17, 1024}}, batch.q.rows(0, 17), batch.k.rows(0, 1024), batch.v.rows(0, 1024)};
  const auto first_bits = [&](const Case& item, bool batch_invariant) {
    const Output output =
        run_case(*kernel_, item, {.kernel = {.batch_invariant = batch_invariant}, .chunk = 4096});
    return std::pair(output.out.rows(0, 17), output.lse.rows(0, 17));
  };
  const auto alone = first_bits(first, true);
  EXPECT_TRUE(first_bits(batch, true) == alone);
  EXPECT_FALSE(first_bits(batch, false) == alone);
}

TEST_P(CudaHopper, RefusalsNameAKernelOrATileThatWouldDo) {
  const auto small = [](const Layer& layer) { return random_case(layer, {{1, 1}}, 1); };
  EXPECT_THROWS(Unsupported, run(small(one_kv_head(1, 96))), "not 96; try cuda");
  EXPECT_THROWS(Unsupported, run(small(one_kv_head(129, 128))), "at most 128 query heads");
  EXPECT_THROWS(Unsupported, run(small(one_kv_head(1, 64)), {}, {.token_pad = 4}),
                "multiples of 8 elements; cuda-simple");
  EXPECT_THROWS(Unsupported, run(small(one_kv_head(1, 256)), {.tuning = {{"tile", "128x128x2"}}}),
                "it has 128x64x2");
  EXPECT_THROWS(std::exception, run(small(one_kv_head(1, 256)), {.tuning = {{"tile", "big"}}}),
                "no tile 'big'");
}

INSTANTIATE_TEST_SUITE_P(On, CudaHopper, on_both_devices("cuda-hopper"),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace attnlab
