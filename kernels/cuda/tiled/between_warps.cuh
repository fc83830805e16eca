// What warps that share rows pass to each other through shared memory.
#pragma once

#include "kernels/cuda/tiled/block.cuh"
#include "kernels/cuda/tiled/join.cuh"

namespace attnlab::cuda {

/// Warps that take different channels each have a term of the same scores.
template <class Block>
class ScoreTerms {
  using Scores = typename Block::Scores;
  static constexpr unsigned fours = Block::keys / 8;

 public:
  /// Every warp gets the same bits. A barrier must lie between two calls.
  __device__ void add_up(Scores& scores, bool has_work) {
    auto& terms = terms_[Block::row_warp()];
    if (has_work) {
#pragma unroll
      for (unsigned i = 0; i < fours; ++i) {
        const float(&four)[4] = scores.blocks[0][i];
        terms[Block::channel_warp()][i][lane_index()] = {four[0], four[1], four[2], four[3]};
      }
    }
    __syncthreads();
    if (!has_work) return;
#pragma unroll
    for (unsigned i = 0; i < fours; ++i) {
      float4 sum = terms[0][i][lane_index()];
#pragma unroll
      for (unsigned warp = 1; warp < Block::channel_warps; ++warp) {
        const float4 term = terms[warp][i][lane_index()];
        sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
      }
      float(&four)[4] = scores.blocks[0][i];
      four[0] = sum.x, four[1] = sum.y, four[2] = sum.z, four[3] = sum.w;
    }
  }

 private:
  float4 terms_[Block::row_warps][Block::channel_warps][fours][warp_lanes];
};

/// Warps that take different keys each have a result for the same rows.
template <class Block>
class KeyShares {
  using Output = typename Block::Output;
  static constexpr bool evens_first = Block::feed == Feed::fp8;
  static constexpr unsigned row_pieces = Block::v_dim / 4;

 public:
  /// Merges them, and writes the task's results.
  __device__ void write(const TiledArguments& arguments, const Task& task,
                        const OnlineSoftmax<Block::rows>& softmax, Output& output) {
    const RowResults<typename Block::T, Block::v_dim> results(arguments, task);
    const unsigned warp = Block::key_warp();
#pragma unroll
    for (unsigned r = 0; r < Output::own_rows; ++r) {
      const int row = Output::row(r);
      const float lse = results.normalise(softmax, output, r, row, warp == 0);
      if (Output::first_column() == 0) lse_[warp][row] = lse;
      if constexpr (evens_first) {
        store_in_order(output, r, out_[warp][row]);
      } else {
        output.store_row(r, out_[warp][row], Block::channels());
      }
    }
    __syncthreads();
#pragma unroll 1
    for (unsigned piece = threadIdx.x; piece < task.rows.rows * row_pieces;
         piece += Block::threads) {
      const unsigned row = piece / row_pieces, channel = piece % row_pieces * 4;
      RowPiece shares[Block::key_warps];
#pragma unroll
      for (unsigned from = 0; from < Block::key_warps; ++from)
        shares[from] = {*reinterpret_cast<float4*>(out_[from][row] + channel), lse_[from][row]};
      const RowPiece merged = merge_pieces(shares);
      if (results.is_part()) {
        results.write_part(results.part_row(row), channel, merged, arguments.results.part_lse);
      } else {
        results.write_final(row, channel, merged);
      }
    }
  }

 private:
  /// The padding puts the rows of one store in different banks.
  alignas(16) float out_[Block::key_warps][Block::rows][Block::v_dim + (evens_first ? 16 : 8)];
  float lse_[Block::key_warps][Block::rows];
};

}  // namespace attnlab::cuda
