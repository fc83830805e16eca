// What is particular to `cuda`: its paths, its splits and its refusals.
#include "tests/kernels/cuda/tensor_cores.h"

namespace attnlab {
namespace {

class CudaTiled : public TensorCores {
 protected:
  /// Other cards may have too little shared memory for the tallest shape of a wide head.
  int spared_paths() const {
    return kernel_->device().info().hardware.find("H100") == std::string::npos ? 1 : 0;
  }
};

Layer every_option_in(const Dims& dims, DType dtype) {
  return with_dims(with_every_option(dims.dim, dtype), dims.dim, dims.v_dim, dims.latent);
}

TEST_P(CudaTiled, EveryInstanceWithEveryOptionAtOnce) {
  for (const Dims& dims : all_dims) {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      const Case item = random_case(every_option_in(dims, dtype), {{7, 200}, {1, 0}}, dims.dim);
      EXPECT_GE(expect_right_on_every_path(item), dims.plain_paths - spared_paths());
    }
  }
}

TEST_P(CudaTiled, EveryFp8InstanceWithEveryOptionAtOnce) {
  for (const Dims& dims : all_dims) {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      Layer layer = fp8_layer(every_option_in(dims, dtype));
      if (dims.latent) layer.v_scale = 1;
      const Case item = random_case(layer, {{7, 200}}, dims.dim);
      EXPECT_GE(expect_right_on_every_path(item), dims.packed_paths - spared_paths());
    }
  }
}

/// Padding gives the rows every alignment that the format allows.
TEST_P(CudaTiled, EveryPackedFormatAtEveryAlignment) {
  for (const char* format : {"fp8", "int8_per_token", "fp8_per_token", "q8_0", "q4_0"}) {
    for (const Dims& dims : {all_dims[2], all_dims[7]}) {
      const DType dtype = dims.latent ? DType::bf16 : DType::f16;
      const Case item = random_case(in_format(every_option_in(dims, dtype), format), {{2, 100}}, 1);
      expect_right_on_every_path(item, {.token_pad = dims.latent ? 1 : 3});
    }
  }
}

TEST_P(CudaTiled, CodesThatStandForALittleMoreThanF16Holds) {
  Layer layer = one_kv_head(2, 64, {.scale = 1e-6});
  layer.dtype = DType::f16;
  Case item = random_case(in_format(layer, "q8_0"), {{1, 20}}, 1);
  for (Tensor* side : {&item.k, &item.v}) narrow(layer.dtype, std::array{65504.0}, side->row(3));
  expect_right_on_every_path(item);
}

TEST_P(CudaTiled, DeepSeeksCacheWithItsTailInBf16) {
  for (const DType dtype : {DType::f16, DType::bf16}) {
    const Layer layer = in_format(every_option_in(all_dims[7], dtype), "fp8_ds_mla");
    expect_right_on_every_path(with_lists(random_case(layer, {{2, 100}}, 1), 1, 40),
                               {.token_pad = 1});
  }
}

TEST_P(CudaTiled, ALatentCacheOfAnotherWidthIsReadAsKAndAsV) {
  for (const char* format : {"bf16", "int8_per_token"}) {
    const Layer layer = in_format(with_dims(one_kv_head(4, 192), 192, 128, true), format);
    expect_right_on_every_path(random_case(layer, {{2, 100}}, 1));
  }
}

Layer two_groups_with_options() {
  Layer layer = with_every_option(64, DType::f16);
  layer.q_heads = 6;
  layer.kv_heads = 2;
  layer.alibi_slopes = {0.01F, 0, 0.05F, 0.2F, 0.02F, 0.1F};
  layer.sink_logits = {3, -INFINITY, -1, 0, 1, 2};
  return layer;
}

TEST_P(CudaTiled, ListsOfKeysAndOfBlocks) {
  for (const int64_t lists : {1, 2, 6}) {
    Layer layer = two_groups_with_options();
    layer.index_block = lists == 2 ? 7 : 1;
    const Case item = random_case(layer, {{2, 300}, {1, 5}}, 1);
    expect_right_on_every_path(with_lists(item, lists, 200 / layer.index_block));
  }
}

TEST_P(CudaTiled, ExtraKeysBesideAWindowOrAList) {
  const Case item = random_case(two_groups_with_options(), {{2, 300}, {1, 5}}, 1);
  expect_right_on_every_path(with_extra_keys(item, 1, 70));
  expect_right_on_every_path(with_extra_keys(with_lists(item, 2, 50), 6, 20));
}

TEST_P(CudaTiled, TreesAloneAndUnderLists) {
  Layer layer = two_groups_with_options();
  for (const int64_t window : {4, 90}) {
    layer.spec.window = window;
    const Case item = with_trees(random_case(layer, {{70, 200}, {9, 10}, {3, 90, 50}}, 1));
    expect_right_on_every_path(item);
  }
  expect_right_on_every_path(with_lists(with_trees(random_case(layer, {{9, 40}}, 1)), 1, 30));
}

TEST_P(CudaTiled, AGroupTallerThanATile) {
  expect_right_on_every_path(random_case(one_kv_head(130, 64), {{2, 70}}, 1));
}

TEST_P(CudaTiled, VariantNamesWhatRan) {
  run(random_case(one_kv_head(4, 64), {{20, 20}, {5, 9}, {1, 1024}}, 1));
  EXPECT_EQ(variant_, "prefill128x64+medium64x64+decode16x64+split");
}

TEST_P(CudaTiled, BatchInvariantBitsAreThoseOfARequestAlone) {
  // Alone, the first request is split to fill the card. The others leave it less of that.
  const Layer layer = {.q_heads = 4, .kv_heads = 4, .head_dim = 64, .v_dim = 64};
  std::vector<Lengths> lengths(16, {1, 512});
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

TEST_P(CudaTiled, BatchInvariantBitsUnderListsOfBlocksLongerThanARequest) {
  Layer layer = one_kv_head(4, 64);
  layer.index_block = 512;
  Case batch = random_case(layer, {{1, 300}, {1, 600}}, 1);
  batch.indices = integers({2, 1, 4}, {-1, 0, -1, -1, 1, 0, -1, -1});
  Case first = {layer, {{1, 300}}, batch.q.rows(0, 1), batch.k.rows(0, 300), batch.v.rows(0, 300)};
  first.indices = batch.indices->rows(0, 1);
  const Output alone = run(first, {.batch_invariant = true});
  const Output together = run(batch, {.batch_invariant = true});
  EXPECT_TRUE(within_bound(together, expect(batch)));
  EXPECT_TRUE(together.out.rows(0, 1) == alone.out && together.lse.rows(0, 1) == alone.lse);
}

TEST_P(CudaTiled, RefusalsPointToTheSimpleKernel) {
  EXPECT_THROWS(Unsupported, run(random_case(one_kv_head(1, 80), {{1, 1}}, 1)),
                "not 80; cuda-simple");
  EXPECT_THROWS(Unsupported,
                run(random_case(one_kv_head(1, 64), {{1, 1}}, 1), {}, {.token_pad = 4}),
                "multiples of 8 elements; cuda-simple");
  EXPECT_THROWS(Unsupported, run(random_case(with_dims(one_kv_head(1, 64), 576, 512), {{1, 1}}, 1)),
                "not 576/512; cuda-simple");
  EXPECT_THROWS(Unsupported, run(random_case(in_format(one_kv_head(1, 64), "f32"), {{1, 1}}, 1)),
                "fp8_ds_mla; cuda-simple");
  EXPECT_THROWS(Unsupported, run(random_case(one_kv_head(1, 64, {.softcap = 3e38}), {{1, 1}}, 1)),
                "1e30; cuda-simple");
  const Problem long_problem = {.layer = one_kv_head(1, 64),
                                .pages = {.page_size = 16},
                                .sequences = {{.kv_len = int64_t{1} << 30}}};
  EXPECT_THROWS(Unsupported, kernel_->plan(long_problem), "fewer than 2^30 keys");
}

INSTANTIATE_TEST_SUITE_P(On, CudaTiled, on_both_devices("cuda"), testing::PrintToStringParamName());

}  // namespace
}  // namespace attnlab
