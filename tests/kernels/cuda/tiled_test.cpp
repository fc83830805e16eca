// What is particular to `cuda`: its paths, its splits and its refusals.
#include "tests/kernels/cuda/tensor_cores.h"

namespace attnlab {
namespace {

class CudaTiled : public TensorCores {};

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

TEST_P(CudaTiled, AGroupTallerThanATile) {
  expect_right_on_every_path(random_case(one_kv_head(130, 64), {{2, 70}}, 1));
}

TEST_P(CudaTiled, VariantNamesWhatRan) {
  run(random_case(one_kv_head(4, 64), {{20, 20}, {1, 1024}}, 1));
  EXPECT_EQ(variant_, "prefill128x64+decode16x64+split");
}

TEST_P(CudaTiled, BatchInvariantBitsAreThoseOfARequestAlone) {
  // So many heads that the batch would otherwise leave its first request unsplit, on any GPU.
  const Layer layer = {.q_heads = 16, .kv_heads = 16, .head_dim = 64, .v_dim = 64};
  std::vector<Lengths> lengths(GetParam().device == DeviceKind::gpu ? 200 : 20, {1, 512});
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

INSTANTIATE_TEST_SUITE_P(On, CudaTiled, on_both_devices("cuda"), testing::PrintToStringParamName());

}  // namespace
}  // namespace attnlab
