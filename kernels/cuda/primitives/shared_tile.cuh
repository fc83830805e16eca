#pragma once

#include "kernels/cuda/primitives/instructions.cuh"
#include "kernels/cuda/primitives/warp.cuh"

namespace attnlab::cuda {

constexpr unsigned chunk_values = 8;

struct Chunk {
  unsigned row, index;
};

/// A Rows x Columns matrix of 16-bit values in shared memory, addressed in chunks of 16 bytes.
///
/// It is stored as panels 128 bytes wide (64 if the columns do not fill those), and a row's chunks
/// are permuted within a panel. The same chunk of eight rows, which ldmatrix reads, and eight
/// consecutive chunks, which a copy writes, then each cover all 32 banks once.
template <class T, unsigned Rows, unsigned Columns>
class alignas(128) SharedTile {
 public:
  using Value = T;
  static constexpr unsigned row_chunks = Columns / chunk_values;
  static constexpr unsigned panel_chunks = row_chunks % 8 == 0 ? 8 : 4;
  static_assert(sizeof(T) == 2 && Rows % 8 == 0 && Columns % 32 == 0);

  /// The chunk at start + step, where `start` is the lane's own and lies in the first panel, and
  /// `step` is a constant. Neither sum may carry within its lowest three bits. Passed separately,
  /// they compile to one register plus an immediate offset. Their sum would take a register for
  /// each step.
  __device__ uint4* at(Chunk start, Chunk step) {
    constexpr unsigned chunk_bytes = sizeof(uint4);
    const unsigned start_bytes = (start.row * panel_chunks + permuted(start)) * chunk_bytes;
    char* row = reinterpret_cast<char*>(panels_[step.index / panel_chunks][step.row]);
    return reinterpret_cast<uint4*>(row + (start_bytes ^ (permuted(step) * chunk_bytes)));
  }

 private:
  __device__ static unsigned permuted(Chunk chunk) {
    return (chunk.index % panel_chunks) ^ (chunk.row % 8 / (8 / panel_chunks));
  }

  uint4 panels_[row_chunks / panel_chunks][Rows][panel_chunks];
};

/// Moves `Rows` rows of a tile from or to global memory, where each may lie anywhere, with
/// `Threads` threads: a warp or the block. A run of neighbouring lanes takes a panel's width of one
/// row at a time, so that they move whole sectors. Each of them has worked out the address of one
/// of the run's rows, its `named_row`.
template <class Tile, unsigned Rows, unsigned Threads>
class RowMover {
  using T = typename Tile::Value;

 public:
  __device__ static unsigned named_row() { return run() + run_lane() % passes * runs; }

  /// A null source gives zeros.
  __device__ static void start_load(Tile& tile, unsigned first_row, const T* source) {
    for_each_chunk(tile, first_row, source, [](uint4* shared, const T* global, bool wanted) {
      start_copy(shared, global, wanted);
    });
  }

  /// A row whose destination is null is not stored.
  __device__ static void store(Tile& tile, unsigned first_row, T* destination) {
    for_each_chunk(tile, first_row, destination, [](const uint4* shared, T* global, bool wanted) {
      if (wanted) __stwb(reinterpret_cast<uint4*>(global), *shared);
    });
  }

 private:
  static constexpr unsigned run_lanes = Tile::panel_chunks;
  static constexpr unsigned runs = Threads / run_lanes, passes = Rows / runs;
  static_assert(Rows % runs == 0 && passes <= run_lanes);

  __device__ static unsigned run() { return threadIdx.x % Threads / run_lanes; }
  __device__ static unsigned run_lane() { return threadIdx.x % run_lanes; }

  template <class Value, class Move>
  __device__ static void for_each_chunk(Tile& tile, unsigned first_row, Value* named, Move move) {
#pragma unroll
    for (unsigned pass = 0; pass < passes; ++pass) {
      Value* const row = from_lane<run_lanes>(named, pass);
#pragma unroll
      for (unsigned index = 0; index < Tile::row_chunks; index += run_lanes) {
        move(tile.at({first_row + run(), run_lane()}, {pass * runs, index}),
             row + run_lane() * chunk_values + index * chunk_values, row != nullptr);
      }
    }
  }
};

}  // namespace attnlab::cuda
