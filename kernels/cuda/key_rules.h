// Everything that decides which keys a query sees, as kernels are given it.
#pragma once

#include <attnlab/plugin.h>

#include "core/run/plugin_spec.h"
#include "kernels/cuda/integers.h"

namespace attnlab::cuda {

/// `indices` or `extra_indices`.
struct KeyLists {
  const int32_t* entries;  // [tokens, heads, width]; null if there are none
  int heads, width;
  Divisor sharers;  // query heads to a list

  __host__ __device__ int entry(int64_t token, int head, int64_t slot) const {
    return entries[(token * heads + sharers.quotient(head)) * width + slot];
  }
};

struct KeyRules {
  Spec spec;
  KeyLists lists, extra_lists;
  const int32_t* parents;  // [tokens] or null
  const int32_t* spans;    // [batch, span_count, 2]
  int span_count;

  KeyRules(const attnlab_problem& problem, const attnlab_buffers& buffers)
      : spec(read_spec(problem)),
        lists(lists_of(problem, buffers.indices, problem.index_heads, problem.index_width)),
        extra_lists(
            lists_of(problem, buffers.extra_indices, problem.extra_heads, problem.extra_width)),
        parents(buffers.parents),
        spans(buffers.spans),
        span_count(static_cast<int>(problem.span_count)) {}

 private:
  static KeyLists lists_of(const attnlab_problem& problem, const int32_t* entries, int64_t heads,
                           int64_t width) {
    if (heads == 0) return {};
    return {entries, int(heads), int(width), Divisor(problem.q_heads / int(heads))};
  }
};

}  // namespace attnlab::cuda
