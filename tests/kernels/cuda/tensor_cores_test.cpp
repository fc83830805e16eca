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

/// Trees of parts that are full, that have a lone sibling, and that have three levels.
TEST_P(TensorCores, SplitsAreJoinedLevelByLevel) {
  const Case item = random_case(one_kv_head(2, 64), {{1, 2600}, {40, 2300}}, 1);
  const Expected expected = expect(item);
  for (const char* splits : {"2", "17", "18", "40"})
    EXPECT_TRUE(within_bound(run(item, {.tuning = {{"splits", splits}}}), expected)) << splits;
}

/// The fused exponent would let such a row's rounding overflow its weights.
TEST_P(TensorCores, RowsOfHugeScoresBesideOrdinaryOnes) {
  Layer layer = one_kv_head(2, 64, {.scale = 7e4});
  layer.kv_dtype = layer.dtype = DType::f16;
  Case item = random_case(layer, {{20, 200}}, 1);
  std::vector<double> q = item.q.values();
  for (size_t at = 0; at < q.size(); ++at) q[at] *= at / 64 % 3 == 0 ? 1e4 : 1e-6;
  narrow(layer.dtype, q, item.q.row(0));
  expect_right_on_every_path(item);
}

TEST_P(TensorCores, SoftcapsOnEitherSideOfTheFastFormula) {
  for (const double softcap : {0.5, 128.0, 1e6}) {
    Layer layer = one_kv_head(2, 64, {.softcap = softcap});
    layer.kv_dtype = layer.dtype = DType::f16;
    expect_right_on_every_path(random_case(layer, {{3, 100}}, 1));
  }
}

TEST_P(TensorCores, SpansUnderAWindow) {
  Case item = random_case(one_kv_head(2, 64, {.window = 150, .sink_tokens = 2}), {{260, 300}}, 1);
  item.spans = integers({1, 4, 2}, {200, 299, 0, 0, 30, 50, 50, 190});
  expect_right_on_every_path(item);
}

/// On the emulator, so that each block takes many tasks, and draws them from the counter.
TEST_P(TensorCores, MoreSequencesThanAWarpHasLanesOnOneMultiprocessor) {
  std::vector<Lengths> lengths;
  for (int index = 0; index < 70; ++index) lengths.push_back({index % 7 * (index % 5), index * 3});
  const Case item = random_case(one_kv_head(3, 64), lengths, 1);
  kernel_->device().use_one_processor(true);
  EXPECT_TRUE(within_bound(run(item), expect(item)));
  kernel_->device().use_one_processor(false);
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
