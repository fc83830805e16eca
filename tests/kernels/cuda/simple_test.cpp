// What is particular to `cuda-simple`.
#include "tests/kernels/cuda/subject.h"

namespace attnlab {
namespace {

Output run_simple(const Case& item, const Tuning& tuning = {}) {
  return run_case(*make_cuda_kernel(DeviceKind::emulator, "cuda-simple"), item,
                  {.cache = {.audit = true}, .kernel = {.tuning = tuning}});
}

TEST(CudaSimple, ValuesWiderThanABlockTakes) {
  Layer layer = one_kv_head(2, 5);
  layer.v_dim = 515;
  const Case item = random_case(layer, {{3, 40}}, 1);
  EXPECT_TRUE(within_bound(run_simple(item), expect(item)));
}

TEST(CudaSimple, Float32StaysAccurateUnderALargeSinkLogit) {
  Layer layer = one_kv_head(2, 2, {.scale = 1e-4});
  layer.kv_dtype = layer.dtype = DType::f32;
  layer.sink_logits = {68, 70};
  const Case item = random_case(layer, {{8, 8}}, 1);
  EXPECT_TRUE(within_bound(run_simple(item), expect(item)));
}

TEST(CudaSimple, ScaledCachesOfEveryDtype) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
    for (const DType kv_dtype : {DType::f32, DType::f16, DType::bf16, DType::fp8}) {
      Layer layer = one_kv_head(2, 12);
      layer.dtype = dtype;
      layer.kv_dtype = kv_dtype;
      layer.k_scale = 0.3F;
      layer.v_scale = 5;
      const Case item = random_case(layer, {{3, 40}}, 1);
      EXPECT_TRUE(within_bound(run_simple(item), expect(item)))
          << name_of(dtype) << " in " << name_of(kv_dtype);
    }
  }
}

/// The audit compares what append stores with the host's own codes.
TEST(CudaSimple, EveryFormat) {
  std::vector<std::string> formats = {
      "element=int4;group=8;scale=e8m0;place=before;rule=stored;tail=8"};
  for (const NamedFormat& named : named_formats()) formats.push_back(named.name);
  for (const std::string& format : formats) {
    Layer layer = one_kv_head(1, format == "fp8_ds_mla" ? 192 : 128);
    layer.dtype = DType::f32;
    const Case item = random_case(in_format(layer, format), {{2, 40}}, 1);
    EXPECT_TRUE(within_bound(run_simple(item), expect(item))) << format;
  }
}

TEST(CudaSimple, EveryTerm) {
  Layer layer = with_dims(with_every_option(12, DType::f32), 12, 5, true);
  layer.spec.window = 20;
  layer.index_block = 3;
  const Case plain = random_case(layer, {{30, 70}, {2, 2}}, 1);
  Case spanned = plain;
  spanned.spans = integers({2, 1, 2}, {45, 66, 0, 2});
  for (const Case& item : {spanned, with_trees(plain), with_extra_keys(plain, 3, 35),
                           with_lists(spanned, 1, 15), with_lists(with_trees(plain), 3, 20)})
    EXPECT_TRUE(within_bound(run_simple(item), expect(item)));
}

TEST(CudaSimple, AnyTuningOptionIsAnError) {
  EXPECT_THROWS(std::exception,
                run_simple(random_case(one_kv_head(1, 8), {{1, 1}}, 1), {{"splits", "2"}}),
                "cuda-simple has none");
}

}  // namespace
}  // namespace attnlab
