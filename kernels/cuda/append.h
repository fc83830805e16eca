// Writes new keys and values into their pages, for every kernel.
#pragma once

#include "kernels/cuda/capacity.h"
#include "kernels/cuda/paged_view.h"
#include "kernels/cuda/runtime.h"

namespace attnlab::cuda {

class AppendPlan {
 public:
  explicit AppendPlan(const attnlab_problem& problem)
      : capacity_(problem),
        layout_(problem),
        grid_(block_count(problem.batch),
              blocks_per_sequence(problem, &attnlab_sequence::append_len)) {}

  void run(const attnlab_problem& problem, const attnlab_buffers& buffers) const;

 private:
  Capacity capacity_;
  CacheLayout layout_;
  dim3 grid_;
};

}  // namespace attnlab::cuda
