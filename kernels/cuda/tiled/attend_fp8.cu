#include "kernels/cuda/tiled/attend.cuh"

namespace attnlab::cuda {

template <class T>
TiledFunction fp8_function(int dim) {
  if (dim == 64) return describe_block<Block<T, Fp8DecodeShape<64>>>();
  if (dim == 128) return describe_block<Block<T, Fp8DecodeShape<128>>>();
  if (dim == 256) return describe_block<Block<T, Fp8DecodeShape<256>>>();
  return {};
}

TiledFunction tiled_function_fp8(attnlab_dtype dtype, int dim) {
  return dtype == ATTNLAB_F16 ? fp8_function<half>(dim) : fp8_function<nv_bfloat16>(dim);
}

}  // namespace attnlab::cuda
