// `cuda`: the tiled kernel on every path.
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/tiled/plan.h"

namespace attnlab::cuda {
namespace {

struct CudaPlan : TiledPlan {
  explicit CudaPlan(const attnlab_problem& problem)
      : TiledPlan{problem, parse_tuning(problem.tuning), make_tiled_runners(problem, "cuda")} {}
};

}  // namespace

const attnlab_kernel tiled_kernel = with_functions<CudaPlan>(
    {.name = "cuda",
     .summary = "tensor-core prefill and split-KV decode for sm_80 and later",
     .dtypes = ATTNLAB_F16 | ATTNLAB_BF16,
     .features = common_features | cache_features,
     .kv_formats = "int8_per_token,fp8_per_token,q8_0,q4_0,fp8_ds_mla"});

}  // namespace attnlab::cuda
