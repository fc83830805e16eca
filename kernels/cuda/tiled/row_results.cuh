// Writes a task's rows to `out` and `lse`, or, if it is a part of a split, to the workspace.
#pragma once

#include "kernels/cuda/primitives/online_softmax.cuh"
#include "kernels/cuda/tiled/functions.h"

namespace attnlab::cuda {

/// Four channels of a row, and the row's lse in base 2.
struct RowPiece {
  float4 out;
  float lse;
};

template <class T, unsigned Dim>
class RowResults {
 public:
  /// The whole warp makes the call.
  __device__ RowResults(const TiledArguments& arguments, const Task& task)
      : arguments_(arguments), task_(task), is_part_(uniform(task.split.parts) > 1) {}

  /// Of a warp that has seen all the task's keys.
  template <unsigned Rows, unsigned Columns, unsigned Warps>
  __device__ void write(const OnlineSoftmax<Rows>& softmax, WarpMatrix<Rows, Columns>& output,
                        unsigned first_row, ChannelShare<Warps> channels) const {
    const Results& results = arguments_.results;
#pragma unroll
    for (unsigned r = 0; r < output.own_rows; ++r) {
      const int row = first_row + output.row(r);
      const float lse = normalise(softmax, output, r, row, true);
      const bool exists = row < task_.rows.rows;
      const bool has_lse = exists & (output.first_column() + channels.first() == 0);
      if (is_part()) {
        store_if(has_lse, results.part_lse + part_row(row), lse);
        if (exists) output.store_row(r, results.part_out + part_row(row) * Dim, channels);
      } else {
        const int64_t index = arguments_.map.index(task_, row);
        store_if(has_lse, results.lse + index, lse * ln_2);
        output.store_rounded_row(r, static_cast<T*>(results.out) + index * Dim, exists, channels);
      }
    }
  }

  /// Returns the lse of this lane's row r, which is `row` of the task. A sink logit counts once:
  /// with the first keys of the first part.
  template <unsigned Rows, unsigned Columns>
  __device__ float normalise(const OnlineSoftmax<Rows>& softmax, WarpMatrix<Rows, Columns>& output,
                             unsigned r, int row, bool has_first_keys) const {
    float sink = -INFINITY;
    if (arguments_.scoring.sink_logits && has_first_keys && task_.split.part == 0)
      sink = arguments_.scoring.sink_logits[arguments_.map.head(task_, row)] * log2_e;
    const auto [factor, lse] = softmax.finish_row(r, sink);
    output.scale_row(r, factor * arguments_.own.v.scale);
    return lse;
  }

  __device__ bool is_part() const { return is_part_; }
  __device__ int64_t part_row(int row) const {
    return task_.split.first_row + task_.split.part * task_.rows.rows + row;
  }

  __device__ void write_final(int row, unsigned channel, const RowPiece& piece) const {
    const int64_t index = arguments_.map.index(task_, row);
    T* out = static_cast<T*>(arguments_.results.out) + index * Dim + channel;
    __stwb(reinterpret_cast<uint2*>(out),
           {pack<T>(piece.out.x, piece.out.y), pack<T>(piece.out.z, piece.out.w)});
    if (channel == 0) arguments_.results.lse[index] = piece.lse * ln_2;
  }

  /// `lse` is one of the workspace's two arrays.
  __device__ void write_part(int64_t part_row, unsigned channel, const RowPiece& piece,
                             float* lse) const {
    __stwb(reinterpret_cast<float4*>(arguments_.results.part_out + part_row * Dim + channel),
           piece.out);
    if (channel == 0) lse[part_row] = piece.lse;
  }

 private:
  const TiledArguments& arguments_;
  const Task& task_;
  bool is_part_;
};

}  // namespace attnlab::cuda
