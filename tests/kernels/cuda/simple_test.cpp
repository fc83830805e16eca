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

TEST(CudaSimple, AnyTuningOptionIsAnError) {
  EXPECT_THROWS(std::exception,
                run_simple(random_case(one_kv_head(1, 8), {{1, 1}}, 1), {{"splits", "2"}}),
                "cuda-simple has none");
}

}  // namespace
}  // namespace attnlab
