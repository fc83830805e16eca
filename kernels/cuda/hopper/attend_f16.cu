// A file for each dtype, so that they compile side by side.
#include "kernels/cuda/hopper/attend.cuh"

namespace attnlab::cuda {

HopperFunction hopper_function_f16(size_t tile) { return hopper_function<half>(tile); }

}  // namespace attnlab::cuda
