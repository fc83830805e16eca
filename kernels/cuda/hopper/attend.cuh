// Warp-specialised prefill for sm_90a: one warpgroup loads with TMA, the others compute with wgmma.
//
// Work:   one block stays on each multiprocessor and runs its list of tasks (schedule.h). The loads
//         of a task start while the one before is still being finished.
// Bytes:  a task reads its rows of Q once, and once each key and value that they see, straight
//         from the pages.
// Losses: a tile on the edge of a mask is multiplied whole, and so are rows that pad a tile. Small
//         pages of an odd size take a copy for each key.
#pragma once

#include <iterator>

#include "kernels/cuda/hopper/producer.cuh"
#include "kernels/cuda/hopper/products.cuh"
#include "kernels/cuda/tiled/row_results.cuh"
#include "kernels/cuda/tiled/scores.cuh"

namespace attnlab::cuda {

template <class Block>
class Consumer {
  using T = typename Block::T;
  using Softmax = OnlineSoftmax<16, Block::dim>;
  using Scores = WarpMatrix<16, Block::keys>;

 public:
  __device__ Consumer(const TiledArguments& arguments, typename Block::Shared& shared,
                      unsigned index)
      : arguments_(arguments), shared_(shared), first_row_(index * warpgroup_rows), turns_(index) {}

  /// `task` is a copy because each wait clobbers memory, which would force a reference's reload.
  __device__ void attend(const Task task) {
    Softmax softmax;
    if (!task.tiles.empty()) add_tiles(task, softmax);
    const RowResults<T, Block::dim> results(arguments_, task);
    results.finish_rows(softmax, warp_row());
    if (results.is_part()) return;
#pragma unroll
    for (unsigned r = 0; r < Scores::own_rows; ++r) {
      const int row = warp_row() + Scores::row(r);
      softmax.output.store_rounded_row(r, results.exists(row) ? results.out(row) : nullptr);
    }
  }

 private:
  /// The values lag a tile behind the keys: while the tensor cores add up those of one tile, the
  /// softmax of the next one runs.
  __device__ void add_tiles(const Task& task, Softmax& softmax) {
    const auto& queries = shared_.q.await(query_tiles_);
    Weights<T, Block::keys> weights;

    Scores first = start_scores(queries, first_row_, shared_.k.await(key_tiles_));
    finish_product<0>(first);
    weigh(task, task.tiles.begin, first, softmax);
    weights.take(first);

#pragma unroll 1
    for (int tile = task.tiles.begin + 1; tile < task.tiles.end; ++tile) {
      const unsigned previous = key_tiles_++;
      const auto& keys = shared_.k.await(key_tiles_);
      turns_.take();
      Scores scores = start_scores(queries, first_row_, keys);
      start_output(softmax.output, weights, shared_.v.await(previous));
      turns_.pass();

      finish_product<1>(scores);
      const auto shrinkage = weigh(task, tile, scores, softmax);
      // This wait has already been satisfied. It is here because ptxas will not move code across
      // its spin loop, which keeps the softmax ahead of the next wait.
      shared_.v.await(previous);

      finish_product<0>(softmax.output);
      shared_.v.release(previous);
      softmax.shrink_output(shrinkage);
      weights.take(scores);
    }

    ++query_tiles_;
    start_output(softmax.output, weights, shared_.v.await(key_tiles_));
    finish_product<0>(softmax.output);
    shared_.v.release(key_tiles_++);
  }

  /// Releases the tile of K, and after the last one Q, then turns the finished scores into weights.
  __device__ auto weigh(const Task& task, int tile, Scores& scores, Softmax& softmax) {
    shared_.k.release(key_tiles_);
    if (tile + 1 == task.tiles.end) shared_.q.release(query_tiles_);
    finish_scores(scores, arguments_,
                  {task, warp_row(), task.walk.first_key_of(tile, Block::keys)});
    return softmax.weigh_apart_from_output(scores);
  }

  __device__ unsigned warp_row() const { return first_row_ + warp_index() % 4 * 16; }

  const TiledArguments& arguments_;
  typename Block::Shared& shared_;
  unsigned first_row_;
  Turns<Block::consumers> turns_;
  unsigned query_tiles_ = 0, key_tiles_ = 0;  // so far, in all tasks
};

template <class Block>
__global__ void __launch_bounds__(Block::threads, 1)
    attend_on_hopper(const __grid_constant__ HopperArguments arguments) {
  extern __shared__ __align__(1024) char hopper_shared_memory[];
  auto& shared = *reinterpret_cast<typename Block::Shared*>(hopper_shared_memory);
  if (threadIdx.x == 0) shared.initialize();
  __syncthreads();

  if (const unsigned warpgroup = warpgroup_index(); warpgroup == 0) {
    give_up_registers<Block::producer_registers>();
    if (threadIdx.x >= Block::keys) return;
    Producer<Block> producer(arguments, shared);
    for_each_task(arguments, [&](const Task& task) { producer.load(task); });
  } else {
    claim_registers<Block::consumer_registers>();
    Consumer<Block> consumer(arguments.tiled, shared, warpgroup - 1);
    for_each_task(arguments, [&](const Task& task) { consumer.attend(task); });
  }
}

template <class T, size_t Index = 0>
HopperFunction hopper_function(size_t index) {
  if constexpr (Index + 1 < std::size(hopper_tiles)) {
    if (index != Index) return hopper_function<T, Index + 1>(index);
  }
  constexpr HopperTile tile = hopper_tiles[Index];
  using Block = HopperBlock<T, tile.dim, tile.rows, tile.keys, tile.stages>;
  return {attend_on_hopper<Block>, Block::threads, sizeof(typename Block::Shared)};
}

}  // namespace attnlab::cuda
