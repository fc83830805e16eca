#pragma once

#include "kernels/cuda/primitives/online_softmax.cuh"
#include "kernels/cuda/tiled/functions.h"

namespace attnlab::cuda {

/// Where a task's rows go: to `out` and `lse`, or, if it is split, to the workspace.
template <class T, unsigned Dim>
class RowResults {
 public:
  __device__ RowResults(const TiledArguments& arguments, const Task& task)
      : arguments_(arguments), task_(task) {}

  /// Normalises a warp's rows and writes their lse. It writes the output too if the task is a part
  /// of a split. Otherwise the caller does.
  template <unsigned Rows>
  __device__ void finish_rows(OnlineSoftmax<Rows, Dim>& softmax, unsigned first_row) const {
    using Output = WarpMatrix<Rows, Dim>;
#pragma unroll
    for (unsigned r = 0; r < Output::own_rows; ++r) {
      const int row = first_row + Output::row(r);
      const float total = softmax.finish_row(r, sink_score(row, true));
      if (!exists(row)) continue;
      if (Output::first_column() == 0) lse(row) = total;
      if (is_part()) softmax.output.store_row(r, part_out(row));
    }
  }

  /// A sink logit counts once: with the first keys of the first part.
  __device__ float sink_score(int row, bool has_first_keys) const {
    const bool first = task_.tiles.begin == 0 && has_first_keys;
    if (!arguments_.sink_logits || !first) return -INFINITY;
    return arguments_.sink_logits[arguments_.map.head(task_.rows, row, task_.kv_head)] * log2_e;
  }

  __device__ bool exists(int row) const { return row < task_.rows.rows; }
  __device__ bool is_part() const { return task_.first_part_row >= 0; }

  __device__ T* out(int row) const {
    return static_cast<T*>(arguments_.results.out) + index(row) * Dim;
  }
  __device__ float* part_out(int row) const {
    return arguments_.results.part_out + part_index(row) * Dim;
  }
  __device__ float& lse(int row) const {
    const Results& results = arguments_.results;
    return is_part() ? results.part_lse[part_index(row)] : results.lse[index(row)];
  }

 private:
  __device__ int64_t index(int row) const {
    return arguments_.map.index(task_.rows, row, task_.kv_head);
  }
  __device__ int64_t part_index(int row) const {
    return arguments_.map.part_index(task_.first_part_row + row, task_.kv_head);
  }

  const TiledArguments& arguments_;
  const Task task_;
};

}  // namespace attnlab::cuda
