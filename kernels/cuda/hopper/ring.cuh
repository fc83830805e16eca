// Tiles that TMA fills and wgmma reads, and the barriers by which the two take turns at them.
#pragma once

#include <cuda.h>

#include "kernels/cuda/hopper/functions.h"
#include "kernels/cuda/primitives/instructions.cuh"
#include "kernels/cuda/primitives/warp.cuh"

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

/// Makes the barriers that this thread has initialised visible to TMA.
__device__ inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;\nfence.proxy.async.shared::cta;" ::: "memory");
}

/// A matrix as panels of 64 columns, in Hopper's 128-byte swizzle: the 16-byte chunks of a row are
/// permuted by the three address bits above it. Only TMA and wgmma touch it.
template <class T, unsigned Rows, unsigned Columns>
struct alignas(1024) SwizzledTile {
  static constexpr unsigned panel_count = Columns / panel_columns;
  T panels[panel_count][Rows][panel_columns];

  /// Starts to copy a box of `map` to each panel, from `row` down. (x, y, z) are its coordinates
  /// after the column; what lies outside the tensor arrives as zeros.
  __device__ void start_load(unsigned row, const CUtensorMap& map, int3 at, Mbarrier& barrier) {
#pragma unroll
    for (unsigned panel = 0; panel < panel_count; ++panel) {
      asm volatile(
          "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
          " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(shared_address(panels[panel][row])),
          "l"(&map), "r"(panel * panel_columns), "r"(at.x), "r"(at.y), "r"(at.z),
          "r"(barrier.address())
          : "memory");
    }
  }
};

/// A stream of tiles, numbered from 0, that goes round `Stages` buffers. Whole warps make each
/// call.
template <class Tile, unsigned Stages>
class Ring {
 public:
  __device__ void initialize(unsigned producer_warps, unsigned consumer_warps) {
    for (Mbarrier& barrier : full_) barrier.initialize(producer_warps);
    for (Mbarrier& barrier : empty_) barrier.initialize(consumer_warps);
  }

  /// Waits for the tile's buffer. Then start(buffer, barrier) must start loads of `bytes` in all.
  template <class Start>
  __device__ void fill(unsigned tile, unsigned bytes, Start start) {
    empty_[tile % Stages].wait(tile / Stages - 1);
    __syncwarp();  // a lane that lagged by two phases would wait for ever
    if (lane_index() == 0) full_[tile % Stages].arrive_and_expect(bytes);
    start(tiles_[tile % Stages], full_[tile % Stages]);
  }

  __device__ const Tile& await(unsigned tile) {
    full_[tile % Stages].wait(tile / Stages);
    return tiles_[tile % Stages];
  }

  /// Frees the tile's buffer. The last product that reads it must have finished.
  __device__ void release(unsigned tile) {
    if (lane_index() == 0) empty_[tile % Stages].arrive();
  }

 private:
  Tile tiles_[Stages];
  Mbarrier full_[Stages], empty_[Stages];
};

}  // namespace attnlab::cuda
