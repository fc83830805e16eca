#pragma once

#include <attnlab/plugin.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace attnlab::cuda {

/// Returns visit(T{}) for the type T of `dtype`.
template <class Visit>
auto with_type(attnlab_dtype dtype, Visit visit) {
  if (dtype == ATTNLAB_F16) return visit(half{});
  if (dtype == ATTNLAB_BF16) return visit(nv_bfloat16{});
  return visit(float{});
}

}  // namespace attnlab::cuda
