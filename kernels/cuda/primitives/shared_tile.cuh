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

  /// The chunk `step` after `start`, whose index may be any multiple of 4. `step` is below 4.
  __device__ uint4* in_four(Chunk start, unsigned step) {
    return &panels_[start.index / panel_chunks][start.row][permuted(start) ^ step];
  }

  /// Starts to copy the first `chunks` of each row from row_of(row), where null gives zeros. A run
  /// of neighbouring lanes takes a panel's width of one row at a time, so that they move whole
  /// sectors. `Threads` threads make the call, and take `Count` rows from `first_row`.
  template <unsigned Threads, unsigned Count = Rows, class RowOf>
  __device__ void start_load(unsigned chunks, RowOf row_of, unsigned first_row = 0) {
    constexpr unsigned runs = Threads / panel_chunks;
    const Chunk own = {threadIdx.x % Threads / panel_chunks, threadIdx.x % panel_chunks};
    if (runs > Count && own.row >= Count) return;
#pragma unroll
    for (unsigned step = 0; step < Count; step += runs) {
      const auto* row = reinterpret_cast<const uint4*>(row_of(own.row + step));
#pragma unroll
      for (unsigned index = 0; index < row_chunks; index += panel_chunks) {
        if (index >= chunks) break;
        start_copy(at({first_row + own.row, own.index}, Chunk{step, index}),
                   row + own.index + index, row ? sizeof(uint4) : 0);
      }
    }
  }

 private:
  __device__ static unsigned permuted(Chunk chunk) {
    return (chunk.index % panel_chunks) ^ (chunk.row % 8 / (8 / panel_chunks));
  }

  uint4 panels_[row_chunks / panel_chunks][Rows][panel_chunks];
};

}  // namespace attnlab::cuda
