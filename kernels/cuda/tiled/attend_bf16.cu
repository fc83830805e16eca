// A file for each dtype, so that they compile side by side.
#include "kernels/cuda/tiled/attend.cuh"

namespace attnlab::cuda {

TiledFunction tiled_function_bf16(int dim, CodePath path) {
  return tiled_function<nv_bfloat16>(dim, path);
}

}  // namespace attnlab::cuda
