// Tiled attention on tensor cores, for prefill and decode alike.
//
// Work:   blocks stay on their multiprocessors and take task after task (task_queue.cuh), in one of
//         three shapes (shapes.h).
// Bytes:  a task reads its rows of Q once and each key and value that they see once, straight from
//         the pages; scores leave the registers only where warps share a wide head.
// Losses: a tile on the edge of a mask is multiplied whole, rows that pad a warp's share are
//         multiplied too, and on Hopper mma.sync reaches only part of what wgmma can.
#pragma once

#include "kernels/cuda/tiled/between_warps.cuh"
#include "kernels/cuda/tiled/pipeline.cuh"
#include "kernels/cuda/tiled/scores.cuh"

namespace attnlab::cuda {

struct Unused {};

template <class Block>
struct TiledShared {
  union {
    struct {
      typename Block::QueryTile q;
      typename Pipeline<Block>::Buffers buffers;
    } tiles;
    std::conditional_t<(Block::key_warps > 1), KeyShares<Block>, Unused> shares;
  };
  typename Pipeline<Block>::Table table;
  Assignment<Block::rows> work;  // read from here when needed, since no register is to spare
  TaskQueue<1> queue;
  std::conditional_t<(Block::channel_warps > 1), ScoreTerms<Block>, Unused> terms;
};

template <class Block>
__device__ void load_queries(const TiledArguments& arguments, const Task& task,
                             typename Block::QueryTile& tile) {
  const auto row_of = [&](int row) {
    const auto* q = static_cast<const typename Block::T*>(arguments.q);
    return row < task.rows.rows ? q + arguments.map.index(task, row) * Block::dim : nullptr;
  };
  if constexpr (Block::feed == Feed::fp8) {
    load_evens_first<Block::threads>(tile, row_of);
  } else {
    tile.template start_load<Block::threads>(tile.row_chunks, row_of);
  }
}

/// A warp rests where a short tile leaves it no rows or no keys.
template <class Block>
__device__ bool has_work(const Task& task, int tile) {
  if constexpr (Block::key_warps > 1) {
    return int(Block::first_key()) < task.walk.keys_from(tile, Block::keys).size();
  }
  return Block::rows != 64 || int(Block::first_row()) < task.rows.rows;
}

template <class Block>
__device__ void attend_task(const TiledArguments& arguments, TiledShared<Block>& shared) {
  using T = typename Block::T;
  using Finisher = ScoreFinisher<Block::warp_rows, Block::warp_keys, Block::keys, Block::picks>;
  const Task& task = shared.work.task;
  load_queries<Block>(arguments, task, shared.tiles.q);
  Pipeline<Block> pipeline(arguments, shared.work, shared.table, shared.tiles.buffers);
  OnlineSoftmax<Block::warp_rows> softmax;
  typename Block::Output output;

#pragma unroll 1
  for (int tile = 0; tile < task.walk.tiles(); ++tile) {
    const bool works = has_work<Block>(task, tile);
    auto& keys = pipeline.keys(tile);
    typename Block::Scores scores;
    if (works) {
      add_scores(scores, shared.tiles.q, Block::first_row(), keys, Block::first_key(),
                 Block::channels());
    }
    auto& values = pipeline.values(tile);
    if constexpr (Block::channel_warps > 1) shared.terms.add_up(scores, works);
    if (!works) continue;

    Finisher{arguments,
             task,
             shared.work.visible,
             shared.table.places(tile),
             tile,
             Block::first_row(),
             Block::first_key()}
        .finish(scores);
    softmax.weigh(scores, arguments.scoring.factor,
                  [&](unsigned r, float shrink) { output.scale_row(r, shrink); });
    add_values<T>(output, scores, values, Block::first_key(), Block::channels());
  }

  if constexpr (Block::key_warps > 1) {
    __syncthreads();  // the shares take the tiles' memory
    shared.shares.write(arguments, task, softmax, output);
  } else {
    RowResults<T, Block::v_dim>(arguments, task)
        .write(softmax, output, Block::first_row(), Block::channels());
  }
  // A decode's 8 KV heads need 17 parts to fill 132 multiprocessors, and join them in one level.
  constexpr unsigned siblings = Block::rows == 16 ? 17 : 4, at_once = Block::rows == 16 ? 1 : 4;
  join_parts<T, Block::v_dim, siblings, at_once>(arguments, task,
                                                 Team<Block::threads>{0, {0, Block::rows}});
}

template <class Block>
__global__ void __launch_bounds__(Block::threads, Block::blocks)
    attend_tiles(const __grid_constant__ TiledArguments arguments) {
  extern __shared__ __align__(128) char shared_memory[];
  auto& shared = *reinterpret_cast<TiledShared<Block>*>(shared_memory);
#pragma unroll 1
  for (int round = 0;; ++round) {
    if (uniform(warp_index()) == 0) shared.queue.take(arguments, round, shared.work);
    __syncthreads();
    if (shared.work.task.rows.rows == 0) return;
    attend_task<Block>(arguments, shared);
    __syncthreads();
  }
}

}  // namespace attnlab::cuda
