// The roles in a thread block, and what they share.
#pragma once

#include "kernels/cuda/hopper/ring.cuh"
#include "kernels/cuda/tiled/task_queue.cuh"

namespace attnlab::cuda {

constexpr unsigned warpgroup_threads = 4 * warp_lanes, warpgroup_rows = 64;

/// Warpgroup 0 is the producer: two of its warps load, one relays, and one finds the tasks. Each
/// other warpgroup is a consumer, with 64 rows of the tile.
template <class Element, unsigned Dim, unsigned Rows, unsigned Keys, unsigned Stages>
struct HopperBlock {
  using T = Element;
  static constexpr unsigned dim = Dim, keys = Keys;
  static constexpr unsigned consumers = Rows / warpgroup_rows, loading_warps = 2;
  static constexpr unsigned threads = (1 + consumers) * warpgroup_threads;

  /// A multiprocessor's 65,536 registers are 512 for each of a warpgroup's threads. The warpgroups
  /// start with equal shares of those, in eights, and the producer then gives most of its share up.
  static constexpr unsigned registers = 512 / (1 + consumers) / 8 * 8 * (1 + consumers);
  static constexpr unsigned producer_registers = consumers == 2 ? 56 : 80;
  static constexpr unsigned consumer_registers = (registers - producer_registers) / consumers;

  using QueryTile = SwizzledTile<T, Rows, Dim>;
  using KeyTile = SwizzledTile<T, Keys, Dim>;

  /// A second buffer for Q lets a task start while the one before is being finished.
  static constexpr unsigned room = 216 * 1024 - sizeof(QueryTile) - Stages * sizeof(KeyTile);
  static constexpr unsigned value_stages = std::min<unsigned>(Stages, room / sizeof(KeyTile));
  static constexpr unsigned query_stages =
      room - value_stages * sizeof(KeyTile) >= sizeof(QueryTile) ? 2 : 1;

  struct Shared {
    Ring<QueryTile, query_stages> q;
    RelayedRing<KeyTile, Stages> k;
    RelayedRing<KeyTile, value_stages> v;
    Ring<Assignment<Rows>, 2> work;
    TaskQueue<2> queue;

    __device__ void initialize() {
      constexpr unsigned consumer_warps = consumers * warpgroup_threads / warp_lanes;
      q.initialize(1, consumer_warps);
      k.initialize(loading_warps * warp_lanes, consumer_warps);
      v.initialize(loading_warps * warp_lanes, consumer_warps);
      work.initialize(1, consumer_warps + loading_warps + 1);
      publish_barriers();
    }

    /// Waits to learn whether the block has a task in this round.
    __device__ bool has_task(unsigned round) {
      return uniform(work.await(round).task.rows.rows) > 0;
    }

    __device__ int tiles_of(unsigned round) const { return uniform(work[round].task.walk.tiles()); }

    __device__ void release_task(unsigned round) {
      __syncwarp();
      work.release(round);
    }
  };
  static_assert(sizeof(Shared) <= 227 * 1024, "the most that sm_90 gives a block");
};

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

}  // namespace attnlab::cuda
