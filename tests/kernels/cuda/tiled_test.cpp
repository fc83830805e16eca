// What is particular to `cuda`: its paths, its splits and its refusals.
#include "core/option.h"
#include "tests/kernels/cuda/subject.h"

namespace attnlab {
namespace {

class CudaTiled : public testing::TestWithParam<DeviceKind> {
 protected:
  void SetUp() override try {
    kernel_ = make_cuda_kernel(GetParam());
  } catch (const Unsupported& error) {
    ASSERT_EQ(GetParam(), DeviceKind::gpu) << error.what();
    GTEST_SKIP() << error.what();
  }

  Output run(const Case& item, const KernelOptions& options = {}, CacheOptions cache = {}) {
    cache.audit = true;
    return run_case(*kernel_, item, {.cache = cache, .kernel = options, .chunk = 4096},
                    [&](StagedStep& step, const Output&) { variant_ = step.plan().variant(); });
  }

  void expect_right_on_every_path(const Case& item) {
    const Expected expected = expect(item);
    for (const char* path : {"prefill", "decode"}) {
      for (const char* splits : {"1", "3"}) {
        EXPECT_TRUE(
            within_bound(run(item, {.tuning = {{"path", path}, {"splits", splits}}}), expected))
            << variant_ << ", dim " << item.layer.head_dim;
      }
    }
  }

  std::unique_ptr<Kernel> kernel_;
  std::string variant_;
};

TEST_P(CudaTiled, EveryInstanceWithEveryOptionAtOnce) {
  for (const int64_t dim : {64, 96, 128, 256}) {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      expect_right_on_every_path(
          random_case(with_every_option(dim, dtype), {{7, 300}, {1, 0}}, dim));
    }
  }
}

TEST_P(CudaTiled, EveryFp8InstanceWithEveryOptionAtOnce) {
  for (const int64_t dim : {64, 128, 256}) {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      const Case item = random_case(fp8_layer(with_every_option(dim, dtype)), {{7, 700}}, dim);
      for (const char* splits : {"1", "3"}) {
        EXPECT_TRUE(within_bound(run(item, {.tuning = {{"splits", splits}}}), expect(item)))
            << variant_ << ", dim " << dim;
      }
    }
  }
}

TEST_P(CudaTiled, PartsInWhichSomeRowsSeeNothing) {
  expect_right_on_every_path(random_case(one_kv_head(1, 64, {.window = 5}), {{140, 130, -3}}, 1));
}

TEST_P(CudaTiled, AGroupTallerThanATile) {
  expect_right_on_every_path(random_case(one_kv_head(130, 64), {{2, 70}}, 1));
}

TEST_P(CudaTiled, AlibiFarBeyondTheKeys) {
  Layer layer = one_kv_head(2, 64);
  layer.alibi_slopes = {1e-9F, 0.5F};
  expect_right_on_every_path(random_case(layer, {{2, 150, int64_t{1} << 33}}, 1));
}

TEST_P(CudaTiled, ASinkLogitThatLeavesTheKeysSubnormalWeights) {
  Layer layer = one_kv_head(4, 64);
  layer.sink_logits = {88, 89, 90, 91};
  expect_right_on_every_path(random_case(layer, {{2, 150}}, 1));
}

/// Scores that climb by less than the softmax's slack from tile to tile, and by more.
TEST_P(CudaTiled, ScoresThatKeepRising) {
  Layer layer = one_kv_head(4, 64);
  layer.dtype = layer.kv_dtype = DType::f16;
  layer.alibi_slopes = {0.02F, 0.08F, 0.09F, 0.5F};
  expect_right_on_every_path(random_case(layer, {{3, 700}}, 1));
}

TEST_P(CudaTiled, MorePartsThanAWarpHasLanes) {
  const Case item = random_case(one_kv_head(2, 64), {{1, 2600}}, 1);
  EXPECT_TRUE(within_bound(run(item, {.tuning = {{"splits", "40"}}}), expect(item)));
}

TEST_P(CudaTiled, VariantNamesWhatRan) {
  run(random_case(one_kv_head(4, 64), {{20, 20}, {1, 1024}}, 1));
  EXPECT_EQ(variant_, "prefill128x64+decode16x64+split");
}

TEST_P(CudaTiled, BatchInvariantBitsAreThoseOfARequestAlone) {
  // So many heads that the batch would otherwise leave its first request unsplit, on any GPU.
  const Layer layer = {.q_heads = 16, .kv_heads = 16, .head_dim = 64, .v_dim = 64};
  std::vector<Lengths> lengths(GetParam() == DeviceKind::gpu ? 200 : 24, {1, 512});
  lengths.back() = {20, 30};
  const Case batch = random_case(layer, lengths, 1);
  const Case first = {
      layer, {lengths[0]}, batch.q.rows(0, 1), batch.k.rows(0, 512), batch.v.rows(0, 512)};
  const auto first_bits = [&](const Case& item, bool batch_invariant) {
    const Output output =
        run_case(*kernel_, item, {.kernel = {.batch_invariant = batch_invariant}});
    return std::pair(output.out.rows(0, 1), output.lse.rows(0, 1));
  };
  EXPECT_TRUE(first_bits(batch, true) == first_bits(first, true));
  EXPECT_FALSE(first_bits(batch, false) == first_bits(first, false));
}

TEST_P(CudaTiled, RefusalsPointToTheSimpleKernel) {
  EXPECT_THROWS(Unsupported, run(random_case(one_kv_head(1, 80), {{1, 1}}, 1)),
                "not 80; cuda-simple");
  EXPECT_THROWS(Unsupported,
                run(random_case(one_kv_head(1, 64), {{1, 1}}, 1), {}, {.token_pad = 4}),
                "multiples of 8 elements; cuda-simple");
  EXPECT_THROWS(Unsupported, run(random_case(fp8_layer(one_kv_head(1, 96)), {{1, 1}}, 1)),
                "for fp8, not 96; cuda-simple");
  Layer scaled = one_kv_head(1, 64);
  scaled.v_scale = 2;
  EXPECT_THROWS(Unsupported, run(random_case(scaled, {{1, 1}}, 1)),
                "unscaled in q's dtype; cuda-simple");
  const Problem long_problem = {.layer = one_kv_head(1, 64),
                                .pages = {.page_size = 16},
                                .sequences = {{.kv_len = int64_t{1} << 30}}};
  EXPECT_THROWS(Unsupported, kernel_->plan(long_problem), "fewer than 2^30 keys");
}

TEST_P(CudaTiled, AnUnknownTuningOptionIsAnError) {
  EXPECT_THROWS(std::exception,
                run(random_case(one_kv_head(1, 64), {{1, 1}}, 1), {.tuning = {{"warps", "2"}}}),
                "unknown tuning option 'warps'");
}

INSTANTIATE_TEST_SUITE_P(On, CudaTiled, testing::Values(DeviceKind::emulator, DeviceKind::gpu),
                         [](const auto& device) { return to_text(device.param); });

}  // namespace
}  // namespace attnlab
