#include "kernels/cuda/append.h"
#include "kernels/cuda/primitives/dtypes.cuh"

namespace attnlab::cuda {

template <class Unit>
struct Copy {
  using From = Unit;
  using To = Unit;
  __device__ static To apply(From unit, float) { return unit; }
};

/// Rounds to nearest even. fp8 saturates.
template <class T, class Stored>
struct Convert {
  using From = T;
  using To = Stored;
  __device__ static To apply(From value, float scale) { return To(float(value) / scale); }
};

template <class Transfer>
__global__ void append_tokens(const AppendArguments arguments) {
  using From = typename Transfer::From;
  using To = typename Transfer::To;
  const AppendedToken token = arguments.tokens[blockIdx.x];
  const int page = arguments.page_table[token.table_entry];
  const auto copy = [&](const AppendedSide& tensor) {
    const unsigned units = arguments.kv_heads * tensor.width;
    const From* source = static_cast<const From*>(tensor.source) + token.source * units;
#pragma unroll 1
    for (unsigned unit = threadIdx.x; unit < units; unit += blockDim.x) {
      To* row = tensor.cache.row<To>(page, token.slot, unit / tensor.width);
      row[unit % tensor.width] = Transfer::apply(__ldg(source + unit), tensor.scale);
    }
  };
  copy(arguments.k);
  copy(arguments.v);
}

AppendFunction copying_append(int unit_bytes) {
  return unit_bytes == sizeof(uint4) ? append_tokens<Copy<uint4>> : append_tokens<Copy<uint16_t>>;
}

AppendFunction converting_append(attnlab_dtype dtype, attnlab_dtype kv_dtype) {
  return with_types(dtype, kv_dtype, []<class T, class Stored>(T, Stored) {
    return &append_tokens<Convert<T, Stored>>;
  });
}

}  // namespace attnlab::cuda
