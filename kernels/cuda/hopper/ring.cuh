// Tiles that copies fill and wgmma reads, and the barriers by which the two take turns at them.
#pragma once

#include <cuda.h>

#include "kernels/cuda/hopper/functions.h"
#include "kernels/cuda/primitives/shared_tile.cuh"

namespace attnlab::cuda {

/// A phase ends when its count of threads has arrived, and the bytes that they announced have too.
class Mbarrier {
 public:
  __device__ void initialize(unsigned count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(count) : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  __device__ void arrive_and_expect(unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }

  /// Arrives once all of this thread's cp.async copies have landed.
  __device__ void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address())
                 : "memory");
  }

  /// Waits for the end of `phase`, which must be the current one or the one before. Phase -1 counts
  /// as ended from the start.
  __device__ void wait(unsigned phase) {
    asm volatile(
        "{ .reg .pred ended;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
        "@!ended bra again; }" ::"r"(address()),
        "r"(phase % 2)
        : "memory");
  }

  __device__ uint32_t address() const { return shared_address(&state_); }

 private:
  uint64_t state_;
};

/// Makes the writes to shared memory that this thread knows of visible to TMA and wgmma.
__device__ inline void fence_for_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Makes the barriers that this thread has initialised visible to TMA.
__device__ inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  fence_for_async();
}

/// Aligned like this, a SharedTile has the layout of Hopper's 128-byte swizzle.
template <class T, unsigned Rows, unsigned Columns>
struct alignas(1024) SwizzledTile : SharedTile<T, Rows, Columns> {
  static constexpr unsigned row_bytes = panel_columns * sizeof(T), panel_bytes = Rows * row_bytes;

  /// Starts to copy a box of `map` with `rows` rows to each panel, and arrives at the barrier.
  /// (x, y, z) are its coordinates after the column; what lies outside the tensor comes as zeros.
  __device__ void start_box(const CUtensorMap& map, int3 at, unsigned rows, Mbarrier& barrier) {
    barrier.arrive_and_expect(rows * Columns * sizeof(T));
#pragma unroll
    for (unsigned panel = 0; panel < Columns / panel_columns; ++panel) {
      asm volatile(
          "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
          " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(shared_address(this) + panel * panel_bytes),
          "l"(&map), "r"(panel * panel_columns), "r"(at.x), "r"(at.y), "r"(at.z),
          "r"(barrier.address())
          : "memory");
    }
  }
};

/// A stream of items, numbered from 0, that goes round `Stages` buffers.
template <class Item, unsigned Stages>
class Ring {
 public:
  __device__ void initialize(unsigned filling_threads, unsigned reading_warps) {
    for (Mbarrier& barrier : full_) barrier.initialize(filling_threads);
    for (Mbarrier& barrier : empty_) barrier.initialize(reading_warps);
  }

  /// Waits for the item's buffer. Then write(buffer, barrier) must see to an arrival for each of
  /// the filling threads.
  template <class Write>
  __device__ void fill(unsigned item, Write write) {
    empty_[item % Stages].wait(item / Stages - 1);
    write(items_[item % Stages], full_[item % Stages]);
  }

  __device__ const Item& await(unsigned item) {
    full_[item % Stages].wait(item / Stages);
    return (*this)[item];
  }

  /// One that has been awaited.
  __device__ const Item& operator[](unsigned item) const { return items_[item % Stages]; }

  /// Frees the item's buffer. The whole warp makes the call, and must have finished reading.
  __device__ void release(unsigned item) {
    if (lane_index() == 0) empty_[item % Stages].arrive();
  }

 protected:
  Item items_[Stages];
  Mbarrier full_[Stages], empty_[Stages];
};

/// wgmma sees what cp.async has written only after a fence, which would stall a warp that loads or
/// computes. So copies end at a barrier of their own, and another warp passes each tile on.
template <class Tile, unsigned Stages>
class RelayedRing : public Ring<Tile, Stages> {
 public:
  __device__ void initialize(unsigned filling_threads, unsigned reading_warps) {
    Ring<Tile, Stages>::initialize(1, reading_warps);
    for (Mbarrier& barrier : landed_) barrier.initialize(filling_threads);
  }

  template <class Write>
  __device__ void fill(unsigned tile, Write write) {
    Ring<Tile, Stages>::fill(
        tile, [&](Tile& buffer, Mbarrier&) { write(buffer, landed_[tile % Stages]); });
  }

  /// The whole warp makes the call.
  __device__ void relay(unsigned tile) {
    landed_[tile % Stages].wait(tile / Stages);
    fence_for_async();
    __syncwarp();
    if (lane_index() == 0) this->full_[tile % Stages].arrive();
  }

 private:
  Mbarrier landed_[Stages];
};

}  // namespace attnlab::cuda
