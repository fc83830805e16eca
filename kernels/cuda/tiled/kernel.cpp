// `cuda`: the tiled kernel on both paths.
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/tiled/plan.h"

namespace attnlab::cuda {
namespace {

Tuning tuning_for(const attnlab_problem& problem) {
  Tuning tuning = parse_tuning(problem.tuning);
  if (problem.kv_dtype == ATTNLAB_FP8) {
    if (tuning.path == prefill_path) throw Unsupported("cuda has only its decode path for fp8");
    tuning.path = decode_path;
  }
  return tuning;
}

struct CudaPlan : TiledPlan {
  explicit CudaPlan(const attnlab_problem& problem)
      : TiledPlan{problem,
                  tuning_for(problem),
                  {make_tiled_runner(problem, prefill_path, "cuda"),
                   make_tiled_runner(problem, decode_path, "cuda")}} {}
};

}  // namespace

const attnlab_kernel tiled_kernel = with_functions<CudaPlan>(
    {.name = "cuda",
     .summary = "tensor-core prefill and split-KV decode for sm_80 and later",
     .dtypes = ATTNLAB_F16 | ATTNLAB_BF16,
     .features = common_features | ATTNLAB_KV_DTYPE});

}  // namespace attnlab::cuda
