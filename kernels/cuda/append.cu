#include "kernels/cuda/append.h"

namespace attnlab::cuda {

template <class Unit>
__global__ void append_tokens(const AppendArguments arguments) {
  const AppendedToken token = arguments.tokens[blockIdx.x];
  const int page = arguments.page_table[token.table_entry];
  const auto copy = [&](const AppendedTensor& tensor) {
    const unsigned units = arguments.kv_heads * tensor.width;
    const Unit* source = static_cast<const Unit*>(tensor.source) + token.source * units;
#pragma unroll 1
    for (unsigned unit = threadIdx.x; unit < units; unit += blockDim.x) {
      Unit* row = tensor.cache.row<Unit>(page, token.slot, unit / tensor.width);
      row[unit % tensor.width] = __ldg(source + unit);
    }
  };
  copy(arguments.k);
  copy(arguments.v);
}

void (*append_function(int unit_bytes))(AppendArguments) {
  return unit_bytes == sizeof(uint4) ? append_tokens<uint4> : append_tokens<uint16_t>;
}

}  // namespace attnlab::cuda
