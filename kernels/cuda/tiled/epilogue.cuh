// From the warps' registers to `out` and `lse`, or to the workspace where the keys were split.
#pragma once

#include "kernels/cuda/primitives/merge_row.cuh"
#include "kernels/cuda/primitives/online_softmax.cuh"
#include "kernels/cuda/tiled/functions.h"
#include "kernels/cuda/tiled/shapes.cuh"

namespace attnlab::cuda {

template <class Block>
class Epilogue {
  using T = typename Block::T;
  using Softmax = OnlineSoftmax<Block::warp_rows, Block::dim>;
  using Output = typename Softmax::Output;

 public:
  /// No copy may be in flight: the tiles' memory is reused.
  __device__ Epilogue(const TiledArguments& arguments, typename Block::Shared& shared)
      : arguments_(arguments), task_(shared.task), tiles_(shared.tiles) {}

  __device__ void write(Softmax& softmax) {
    if constexpr (Block::key_warps == 1) {
      write_own_rows(softmax);
    } else {
      write_merged_rows(softmax);
    }
  }

 private:
  __device__ void write_own_rows(Softmax& softmax) {
#pragma unroll
    for (unsigned r = 0; r < Output::own_rows; ++r) {
      const int row = Block::first_row() + Output::row(r);
      const float lse = softmax.finish_row(r, sink_score(row));
      if (!exists(row)) continue;
      if (Output::first_column() == 0) lse_of(row) = lse;
      if (is_part()) softmax.output.store_row(r, part_out(row));
    }
    if (is_part()) return;
    // By way of the warp's own rows of Q, so that a lane writes 16 bytes at a time, not 4.
    softmax.output.store(tiles_.q, Block::first_row());
    __syncwarp();
    const int row = Block::first_row() + Block::QueryMover::named_row();
    Block::QueryMover::store(tiles_.q, Block::first_row(), exists(row) ? out(row) : nullptr);
  }

  /// Each warp has seen a share of the keys for every row.
  __device__ void write_merged_rows(Softmax& softmax) {
    constexpr unsigned stride = Block::dim + 8;  // puts the rows of a store in different banks
    struct Shares {
      float out[Block::key_warps][Block::rows][stride];
      float lse[Block::rows][Block::key_warps];
    };
    static_assert(sizeof(Shares) <= sizeof(tiles_));
    Shares& shares = reinterpret_cast<Shares&>(tiles_);
#pragma unroll
    for (unsigned r = 0; r < Output::own_rows; ++r) {
      const int row = Output::row(r);
      const float lse = softmax.finish_row(r, sink_score(row));
      if (Output::first_column() == 0) shares.lse[row][Block::key_warp()] = lse;
      softmax.output.store_row(r, shares.out[Block::key_warp()][row]);
    }
    __syncthreads();
    for (int row = warp_index(); exists(row); row += Block::warps) {
      const RowParts<float> parts = {.out = shares.out[0][row],
                                     .lse = shares.lse[row],
                                     .out_stride = Block::rows * stride,
                                     .lse_stride = 1,
                                     .count = Block::key_warps,
                                     .dim = Block::dim};
      const float lse = merge_row<Block::key_warps>(parts, [&](int channel, float value) {
        if constexpr (Block::fp8) {
          channel = evens_first_channel(channel);
          value *= arguments_.v_scale;
        }
        if (is_part()) {
          part_out(row)[channel] = value;
        } else {
          out(row)[channel] = T(value);
        }
      });
      if (lane_index() == 0) lse_of(row) = lse;
    }
  }

  /// A sink logit counts once: in the first warp of the first part.
  __device__ float sink_score(int row) const {
    const bool first = task_.tiles.begin == 0 && Block::key_warp() == 0;
    if (!arguments_.sink_logits || !first) return -INFINITY;
    return arguments_.sink_logits[arguments_.map.head(task_.rows, row, task_.kv_head)] * log2_e;
  }

  __device__ bool exists(int row) const { return row < task_.rows.rows; }
  __device__ bool is_part() const { return task_.first_part_row >= 0; }

  __device__ int64_t index(int row) const {
    return arguments_.map.index(task_.rows, row, task_.kv_head);
  }
  __device__ int64_t part_index(int row) const {
    return arguments_.map.part_index(task_.first_part_row + row, task_.kv_head);
  }
  __device__ T* out(int row) const {
    return static_cast<T*>(arguments_.results.out) + index(row) * Block::dim;
  }
  __device__ float* part_out(int row) const {
    return arguments_.results.part_out + part_index(row) * Block::dim;
  }
  __device__ float& lse_of(int row) const {
    const Results& results = arguments_.results;
    return is_part() ? results.part_lse[part_index(row)] : results.lse[index(row)];
  }

  const TiledArguments& arguments_;
  const Task task_;
  typename Block::Tiles& tiles_;
};

}  // namespace attnlab::cuda
