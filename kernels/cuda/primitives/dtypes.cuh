#pragma once

#include <attnlab/plugin.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

namespace attnlab::cuda {

/// Stands for the type of a cache that holds codes and scales.
struct Grouped {};

/// Returns visit(T{}) for the type T of `dtype`.
template <class Visit>
auto with_type(attnlab_dtype dtype, Visit visit) {
  if (dtype == ATTNLAB_F16) return visit(half{});
  if (dtype == ATTNLAB_BF16) return visit(nv_bfloat16{});
  return visit(float{});
}

/// Returns visit(T{}, Stored{}) for the types of q and of the cache.
template <class Visit>
auto with_types(attnlab_dtype dtype, attnlab_dtype kv_dtype, Visit visit) {
  return with_type(dtype, [&](auto value) {
    if (kv_dtype == ATTNLAB_FP8) return visit(value, __nv_fp8_e4m3{});
    if (kv_dtype == ATTNLAB_FP8_E5M2) return visit(value, __nv_fp8_e5m2{});
    if (kv_dtype == ATTNLAB_BYTES) return visit(value, Grouped{});
    return with_type(kv_dtype, [&](auto stored) { return visit(value, stored); });
  });
}

}  // namespace attnlab::cuda
