// Warp-specialised prefill for sm_90a: one warpgroup loads, the others compute with wgmma.
//
// Work:   one block stays on each multiprocessor and takes task after task (task_queue.cuh). Their
//         tiles form one stream, which does not stop between them.
// Bytes:  a task reads its rows of Q once, and once each key and value that they see, straight
//         from the pages.
// Losses: a tile on the edge of a mask is multiplied whole, and so are rows that pad a tile.
#pragma once

#include <iterator>

#include "kernels/cuda/hopper/producer.cuh"
#include "kernels/cuda/hopper/products.cuh"
#include "kernels/cuda/tiled/join.cuh"
#include "kernels/cuda/tiled/scores.cuh"

namespace attnlab::cuda {

template <class Block>
class Consumer {
  using T = typename Block::T;
  using Softmax = OnlineSoftmax<16>;
  using Scores = WarpMatrix<16, Block::keys>;

 public:
  __device__ Consumer(const TiledArguments& arguments, typename Block::Shared& shared,
                      unsigned index)
      : arguments_(arguments), shared_(shared), index_(index), turns_(index) {}

  /// The values lag a tile behind the keys: while the tensor cores add up those of one tile, the
  /// softmax of the next one runs, even if that is another task's. And while one consumer writes a
  /// task's rows, the others have the tensor cores.
  __device__ void run() {
    if (!shared_.has_task(0)) return;
    Scores first = start_scores(shared_.q.await(0), first_row(), shared_.k.await(0));
    finish_product<0>(first);
    weigh(first, {.round = 0, .tile = 0, .tiles = shared_.tiles_of(0)});
    weights_.take(first);

    unsigned round = 0;
    Softmax finished;
#pragma unroll 1
    do {
      if (round > 0) shared_.q.await(round);  // the first may be released, and gone, by now
      const int tiles = shared_.tiles_of(round);
#pragma unroll 1
      for (int tile = round == 0 ? 1 : 0; tile < tiles; ++tile)
        step({round, tile, tiles}, finished);
      finished = softmax_;
      softmax_ = Softmax();
    } while (shared_.has_task(++round));

    start_output(output_, weights_, shared_.v.await(count_));
    finish_product<0>(output_);
    write(round - 1, finished);
  }

 private:
  struct TilePlace {
    unsigned round;
    int tile, tiles;  // of that round's task
  };

  /// What each row of the output is to be multiplied by, once wgmma has finished adding to it.
  struct Shrinkage {
    bool any = false;
    float factors[Scores::own_rows] = {};
  };

  /// Scores a tile, and adds the values of the one before, which may end the `finished` task.
  __device__ void step(TilePlace place, const Softmax& finished) {
    const unsigned previous = count_++;
    const auto& keys = shared_.k.await(count_);
    turns_.take();
    Scores scores = start_scores(shared_.q[place.round], first_row(), keys);
    start_output(output_, weights_, shared_.v.await(previous));
    turns_.pass();

    finish_product<1>(scores);
    const Shrinkage shrinkage = weigh(scores, place);
    // This wait has already been satisfied. It is here because ptxas will not move code across its
    // spin loop, which keeps the softmax ahead of the next wait.
    shared_.v.await(previous);

    finish_product<0>(output_);
    shared_.v.release(previous);
    weights_.take(scores);
    if (place.tile == 0) {
      write(place.round - 1, finished);
      output_ = {};
    } else if (shrinkage.any) {
#pragma unroll
      for (unsigned r = 0; r < Scores::own_rows; ++r) output_.scale_row(r, shrinkage.factors[r]);
    }
  }

  /// Releases the tile of K, and after the last one Q, then turns the finished scores into weights.
  __device__ Shrinkage weigh(Scores& scores, TilePlace place) {
    shared_.k.release(count_);
    if (place.tile + 1 == place.tiles) shared_.q.release(place.round);
    const auto& [task, visible] = shared_.work[place.round];
    ScoreFinisher<16, Block::keys, Block::keys, false>{arguments_, task,       visible, nullptr,
                                                       place.tile, warp_row(), 0}
        .finish(scores);
    Shrinkage shrinkage;
    softmax_.weigh(scores, arguments_.scoring.factor, [&](unsigned r, float shrink) {
      shrinkage.any = true;
      shrinkage.factors[r] = shrink;
    });
    return shrinkage;
  }

  __device__ void write(unsigned round, const Softmax& softmax) {
    const Task& task = shared_.work[round].task;
    RowResults<T, Block::dim>(arguments_, task)
        .write(softmax, output_, warp_row(), ChannelShare<1>{});
    const Team<warpgroup_threads> team = {
        .barrier = 1 + Block::consumers + index_,  // past those of the turns
        .rows = {int(first_row()), int(first_row() + warpgroup_rows)}};
    join_parts<T, Block::dim, 4, 2>(arguments_, task, team);
    shared_.release_task(round);
  }

  __device__ unsigned first_row() const { return index_ * warpgroup_rows; }
  __device__ unsigned warp_row() const { return first_row() + warp_index() % 4 * 16; }

  const TiledArguments& arguments_;
  typename Block::Shared& shared_;
  unsigned index_;
  Turns<Block::consumers> turns_;
  unsigned count_ = 0;  // the tiles before the latest scores, in all tasks

  Softmax softmax_;
  Weights<T, Block::keys> weights_;
  WarpMatrix<16, Block::dim> output_;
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
    const unsigned warp = uniform(warp_index());
    if (warp < Block::loading_warps) {
      Loader<Block>(arguments, shared).run();
    } else if (warp == Block::loading_warps) {
      relay_tiles(shared);
    } else {
      find_tasks<Block>(arguments.tiled, shared);
    }
  } else {
    claim_registers<Block::consumer_registers>();
    Consumer<Block>(arguments.tiled, shared, warpgroup - 1).run();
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
