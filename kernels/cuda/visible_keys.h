// Every rule on positions, reduced on the host to two spans of keys for each query. The kernels
// only compare against these.
#pragma once

#include <attnlab/plugin.h>

#include "kernels/cuda/integers.h"

namespace attnlab::cuda {

template <class Index>
struct alignas(16) VisibleKeys {
  Span<Index> sinks, recent;

  __host__ __device__ bool contains(Index key) const {
    const bool sink = sinks.contains(key), near = recent.contains(key);  // both, to save a branch
    return sink || near;
  }
};

/// What query `index` of `sequence` sees, before any mask or bias. Sinks that touch the window are
/// part of `recent`, and an empty span is {0, 0}.
VisibleKeys<int64_t> visible_keys(const attnlab_problem& problem, const attnlab_sequence& sequence,
                                  int64_t index);

}  // namespace attnlab::cuda
