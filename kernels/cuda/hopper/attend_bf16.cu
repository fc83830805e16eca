// A file for each dtype, so that they compile side by side.
#include "kernels/cuda/hopper/attend.cuh"

namespace attnlab::cuda {

HopperFunction hopper_function_bf16(size_t tile) { return hopper_function<nv_bfloat16>(tile); }

}  // namespace attnlab::cuda
