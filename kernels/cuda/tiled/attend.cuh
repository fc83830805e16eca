// Tiled attention on tensor cores, for prefill and decode alike.
//
// Work:   a block takes one work item (work.h) for one KV head, in one of two shapes (shapes.cuh).
// Bytes:  it reads its rows of Q once and each key and value that they see once, straight from the
//         pages; scores never leave the registers.
// Losses: a tile on the edge of a mask is multiplied whole, rows that pad a tile are multiplied
//         too, and on Hopper mma.sync reaches only part of what wgmma can.
#pragma once

#include "kernels/cuda/tiled/epilogue.cuh"
#include "kernels/cuda/tiled/pipeline.cuh"
#include "kernels/cuda/tiled/scores.cuh"

namespace attnlab::cuda {

template <class Block>
__device__ void start_loading_queries(const TiledArguments& arguments,
                                      typename Block::Shared& shared) {
  if (Block::key_warp() != 0) return;
  const RowTile& tile = shared.task.rows;
  const int row = Block::first_row() + Block::QueryMover::named_row();
  const auto* query = static_cast<const typename Block::T*>(arguments.q) +
                      arguments.map.index(tile, row, shared.task.kv_head) * Block::dim;
  Block::QueryMover::start_load(shared.tiles.q, Block::first_row(),
                                row < tile.rows ? query : nullptr);
}

/// Loads Q with its even channels first, as the products with fp8 need (primitives/fp8.cuh).
template <class Block>
__device__ void load_queries_evens_first(const TiledArguments& arguments,
                                         typename Block::Shared& shared) {
  const RowTile& tile = shared.task.rows;
  const int row = threadIdx.x % Block::rows;
  const auto* query = static_cast<const typename Block::T*>(arguments.q) +
                      arguments.map.index(tile, row, shared.task.kv_head) * Block::dim;
  for (unsigned chunk = threadIdx.x / Block::rows * 2; chunk < Block::QueryTile::row_chunks;
       chunk += Block::threads / Block::rows * 2) {
    load_evens_first(shared.tiles.q, {threadIdx.x % Block::rows, chunk},
                     row < tile.rows ? query : nullptr);
  }
}

template <class Block>
__global__ void __launch_bounds__(Block::threads, Block::blocks_per_multiprocessor)
    attend_tiles(const TiledArguments arguments) {
  extern __shared__ __align__(128) char shared_memory[];
  auto& shared = *reinterpret_cast<typename Block::Shared*>(shared_memory);
  const Task& task = shared.task;
  if (threadIdx.x == 0) {
    const int block = blockIdx.x, kv_heads = arguments.map.kv_heads;
    shared.task = {arguments.items[block / kv_heads], block % kv_heads};
  }
  __syncthreads();

  if constexpr (!Block::fp8) start_loading_queries<Block>(arguments, shared);
  Pipeline<Block> pipeline(arguments, shared);
  if constexpr (Block::fp8) load_queries_evens_first<Block>(arguments, shared);
  OnlineSoftmax<Block::warp_rows, Block::dim> softmax;

  for (int tile = task.tiles.begin; tile < task.tiles.end; ++tile) {
    auto scores = multiply_transposed<Block::warp_rows, Block::warp_keys>(
        shared.tiles.q, Block::first_row(), pipeline.keys(tile), Block::first_key());
    auto& values = pipeline.values(tile);
    const int first_key = task.walk.first_key_of(tile, Block::keys) + Block::first_key();
    finish_scores(scores, arguments, {task, Block::first_row(), first_key});
    softmax.weigh(scores);
    multiply_into<typename Block::T>(softmax.output, scores, values, Block::first_key());
  }

  pipeline.drain();
  Epilogue<Block>(arguments, shared).write(softmax);
}

template <class Block>
TiledFunction describe_block() {
  return {attend_tiles<Block>, Block::rows, Block::keys, Block::threads,
          sizeof(typename Block::Shared)};
}

template <class T, unsigned Dim>
TiledFunction describe_path(CodePath path) {
  return path == prefill_path ? describe_block<Block<T, PrefillShape<Dim>>>()
                              : describe_block<Block<T, DecodeShape<Dim>>>();
}

template <class T>
TiledFunction tiled_function(int dim, CodePath path) {
  if (dim == 64) return describe_path<T, 64>(path);
  if (dim == 96) return describe_path<T, 96>(path);
  if (dim == 128) return describe_path<T, 128>(path);
  if (dim == 256) return describe_path<T, 256>(path);
  return {};
}

}  // namespace attnlab::cuda
