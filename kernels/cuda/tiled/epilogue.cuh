// Writes a task's results from registers to `out` and `lse`, or, if it is split, to the workspace.
#pragma once

#include "kernels/cuda/primitives/merge_row.cuh"
#include "kernels/cuda/tiled/row_results.cuh"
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
      : arguments_(arguments), results_(arguments, shared.task), tiles_(shared.tiles) {}

  __device__ void write(Softmax& softmax) {
    if constexpr (Block::key_warps == 1) {
      write_own_rows(softmax);
    } else {
      write_merged_rows(softmax);
    }
  }

 private:
  __device__ void write_own_rows(Softmax& softmax) {
    results_.finish_rows(softmax, Block::first_row());
    if (results_.is_part()) return;
    // Staged in the warp's own rows of the Q tile, so that a lane writes 16 bytes at a time, not 4.
    softmax.output.store(tiles_.q, Block::first_row());
    __syncwarp();
    const int row = Block::first_row() + Block::QueryMover::named_row();
    Block::QueryMover::store(tiles_.q, Block::first_row(),
                             results_.exists(row) ? results_.out(row) : nullptr);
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
      const float lse = softmax.finish_row(r, results_.sink_score(row, Block::key_warp() == 0));
      if (Output::first_column() == 0) shares.lse[row][Block::key_warp()] = lse;
      softmax.output.store_row(r, shares.out[Block::key_warp()][row]);
    }
    __syncthreads();
    for (int row = warp_index(); results_.exists(row); row += Block::warps) {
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
        if (results_.is_part()) {
          results_.part_out(row)[channel] = value;
        } else {
          results_.out(row)[channel] = T(value);
        }
      });
      if (lane_index() == 0) results_.lse(row) = lse;
    }
  }

  const TiledArguments& arguments_;
  const RowResults<T, Block::dim> results_;
  typename Block::Tiles& tiles_;
};

}  // namespace attnlab::cuda
