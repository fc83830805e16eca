// What `cuda` and `cuda-hopper` share: the plan, the scores and the softmax.
#include "tests/kernels/cuda/tensor_cores.h"

namespace attnlab {
namespace {

TEST_P(TensorCores, PartsInWhichSomeRowsSeeNothing) {
  expect_right_on_every_path(random_case(one_kv_head(1, 64, {.window = 5}), {{140, 130, -3}}, 1));
}

TEST_P(TensorCores, AlibiFarBeyondTheKeys) {
  Layer layer = one_kv_head(2, 64);
  layer.alibi_slopes = {1e-9F, 0.5F};
  expect_right_on_every_path(random_case(layer, {{2, 150, int64_t{1} << 33}}, 1));
}

TEST_P(TensorCores, ASinkLogitThatLeavesTheKeysSubnormalWeights) {
  Layer layer = one_kv_head(4, 64);
  layer.sink_logits = {88, 89, 90, 91};
  expect_right_on_every_path(random_case(layer, {{2, 150}}, 1));
}

/// Scores that climb by less than the softmax's slack from tile to tile, and by more.
TEST_P(TensorCores, ScoresThatKeepRising) {
  Layer layer = one_kv_head(4, 64);
  layer.kv_dtype = layer.dtype = DType::f16;
  layer.alibi_slopes = {0.02F, 0.08F, 0.09F, 0.5F};
  expect_right_on_every_path(random_case(layer, {{3, 700}}, 1));
}

TEST_P(TensorCores, MorePartsThanAWarpHasLanes) {
  const Case item = random_case(one_kv_head(2, 64), {{1, 2600}}, 1);
  EXPECT_TRUE(within_bound(run(item, {.tuning = {{"splits", "40"}}}), expect(item)));
}

TEST_P(TensorCores, AnUnknownTuningOptionIsAnError) {
  EXPECT_THROWS(std::exception,
                run(random_case(one_kv_head(1, 64), {{1, 1}}, 1), {.tuning = {{"warps", "2"}}}),
                "unknown tuning option 'warps'");
}

INSTANTIATE_TEST_SUITE_P(Tiled, TensorCores, on_both_devices("cuda"),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Hopper, TensorCores, on_both_devices("cuda-hopper"),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace attnlab
