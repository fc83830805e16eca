#pragma once

#include <attnlab/plugin.h>
#include <cuda_runtime_api.h>

namespace attnlab::cuda {

/// K or V of a cache.
struct PagedView {
  void* base;
  attnlab_strides strides;

  /// The strides must count values of T.
  template <class T>
  __host__ __device__ T* row(int64_t page, int64_t slot, int64_t head) const {
    return static_cast<T*>(base) + page * strides.page + slot * strides.token + head * strides.head;
  }
};

inline int element_bytes(attnlab_dtype dtype) {
  if (dtype == ATTNLAB_FP8) return 1;
  return dtype == ATTNLAB_F32 ? 4 : 2;
}

/// Whether every row of K and V starts and ends on a multiple of 16 bytes.
inline bool rows_are_aligned(const attnlab_problem& problem) {
  const attnlab_strides &k = problem.k_strides, &v = problem.v_strides;
  const int64_t low_bits =
      problem.head_dim | problem.v_dim | k.page | k.token | k.head | v.page | v.token | v.head;
  return low_bits % (16 / element_bytes(problem.kv_dtype)) == 0;
}

}  // namespace attnlab::cuda
