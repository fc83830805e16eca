// The roles in a thread block, and what they share.
#pragma once

#include "kernels/cuda/hopper/ring.cuh"

namespace attnlab::cuda {

constexpr unsigned warpgroup_threads = 4 * warp_lanes, warpgroup_rows = 64;

/// Warpgroup 0 is the producer. Each of the others is a consumer, with 64 rows of the tile.
template <class Element, unsigned Dim, unsigned Rows, unsigned Keys, unsigned Stages>
struct HopperBlock {
  using T = Element;
  static constexpr unsigned dim = Dim, keys = Keys;
  static constexpr unsigned consumers = Rows / warpgroup_rows;
  static constexpr unsigned threads = (1 + consumers) * warpgroup_threads;

  /// A multiprocessor's 65,536 registers are 512 for each of a warpgroup's threads. The warpgroups
  /// start with equal shares of those, and the producer then gives most of its share up.
  static constexpr unsigned producer_registers = consumers == 2 ? 40 : 32;
  static constexpr unsigned consumer_registers = (512 - producer_registers) / consumers / 8 * 8;

  using QueryTile = SwizzledTile<T, Rows, Dim>;
  using KeyTile = SwizzledTile<T, Keys, Dim>;

  struct Shared {
    Ring<QueryTile, 1> q;
    Ring<KeyTile, Stages> k, v;

    __device__ void initialize() {
      constexpr unsigned consumer_warps = consumers * warpgroup_threads / warp_lanes;
      q.initialize(1, consumer_warps);
      k.initialize(Keys / warp_lanes, consumer_warps);
      v.initialize(Keys / warp_lanes, consumer_warps);
      publish_barriers();
    }
  };
  static_assert(sizeof(Shared) <= 227 * 1024, "the most that sm_90 gives a block");
};

/// Shows ptxas that the whole warp has the same value, which it may then keep in a uniform
/// register.
__device__ inline int uniform(int value) { return __shfl_sync(all_lanes, value, 0); }

__device__ inline unsigned warpgroup_index() { return uniform(threadIdx.x / warpgroup_threads); }

template <unsigned Registers>
__device__ void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <unsigned Registers>
__device__ void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

/// The consumers start their products in turn, so that one's softmax overlaps the next one's
/// products. Consumer c waits at named barrier 1 + c for the one before it.
template <unsigned Consumers>
class Turns {
 public:
  __device__ explicit Turns(unsigned consumer) : consumer_(consumer) {
    if (consumer == Consumers - 1) pass();
  }

  __device__ void take() const {
    asm volatile("bar.sync %0, %1;" ::"r"(1 + consumer_), "n"(2 * warpgroup_threads) : "memory");
  }

  __device__ void pass() const {
    const unsigned next = consumer_ + 1 < Consumers ? consumer_ + 1 : 0;
    asm volatile("bar.arrive %0, %1;" ::"r"(1 + next), "n"(2 * warpgroup_threads) : "memory");
  }

  /// The last consumer's final pass() has no matching take(). This supplies it, so that the block
  /// does not exit with a barrier half full.
  __device__ ~Turns() {
    if (consumer_ == 0) take();
  }

 private:
  unsigned consumer_;
};

/// Calls visit(task) for each task of this block.
template <class Visit>
__device__ void for_each_task(const HopperArguments& arguments, Visit visit) {
  const int end = uniform(arguments.first_tasks[blockIdx.x + 1]);
#pragma unroll 1
  for (int task = uniform(arguments.first_tasks[blockIdx.x]); task < end; ++task)
    visit(arguments.tasks[task]);
}

}  // namespace attnlab::cuda
