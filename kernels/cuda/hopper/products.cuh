// The two products of attention, for a warpgroup. Each is started as one group, and finished later.
#pragma once

#include "kernels/cuda/hopper/ring.cuh"
#include "kernels/cuda/hopper/wgmma.cuh"
#include "kernels/cuda/primitives/warp_matrix.cuh"

namespace attnlab::cuda {

template <unsigned Columns>
__device__ void pin(WarpMatrix<16, Columns>& matrix) {
#pragma unroll
  for (unsigned r = 0; r < matrix.own_rows; ++r) {
    matrix.for_row(r, [](float& value, unsigned) { pin(value); });
  }
}

/// P, rounded to T.
template <class T, unsigned Keys>
struct Weights {
  Fragment fragments[Keys / 16];

  __device__ void take(WarpMatrix<16, Keys>& scores) {
#pragma unroll
    for (unsigned i = 0; i < Keys / 16; ++i) {
      fragments[i] = scores.template operand<T>(0, 16 * i);
#pragma unroll
      for (uint32_t& pair : fragments[i].pairs) pin(pair);
    }
  }
};

/// Q Kᵀ, for the 64 queries from `first_row`.
template <class T, unsigned Rows, unsigned Keys, unsigned Dim>
__device__ WarpMatrix<16, Keys> start_scores(const SwizzledTile<T, Rows, Dim>& q,
                                             unsigned first_row,
                                             const SwizzledTile<T, Keys, Dim>& k) {
  const uint64_t queries = advanced(matrix_descriptor(&q, 16), first_row * q.row_bytes);
  const uint64_t keys = matrix_descriptor(&k, 16);
  WarpMatrix<16, Keys> scores;
  pin(scores);
  open_products();
  start_product<T, Keys, false>(scores.blocks[0], queries, keys);
#pragma unroll
  for (unsigned channel = 16; channel < Dim; channel += 16) {
    const unsigned panel = channel / panel_columns, bytes = channel % panel_columns * sizeof(T);
    start_product<T, Keys, true>(scores.blocks[0], advanced(queries, panel * q.panel_bytes + bytes),
                                 advanced(keys, panel * k.panel_bytes + bytes));
  }
  commit_products();
  return scores;
}

/// output += P V.
template <class T, unsigned Keys, unsigned Dim>
__device__ void start_output(WarpMatrix<16, Dim>& output, const Weights<T, Keys>& weights,
                             const SwizzledTile<T, Keys, Dim>& v) {
  constexpr unsigned width = Dim < 128 ? Dim : 128;
  const uint64_t values = matrix_descriptor(&v, v.panel_bytes);
  pin(output);
  open_products();
#pragma unroll
  for (unsigned key = 0; key < Keys; key += 16) {
#pragma unroll
    for (unsigned channel = 0; channel < Dim; channel += width) {
      const unsigned bytes = channel / panel_columns * v.panel_bytes + key * v.row_bytes;
      start_product<T, width>(output.blocks[0] + channel / 8, weights.fragments[key / 16],
                              advanced(values, bytes));
    }
  }
  commit_products();
}

/// Waits for the product into `matrix`. The `Later` products that started after it keep running.
template <int Later, unsigned Columns>
__device__ void finish_product(WarpMatrix<16, Columns>& matrix) {
  wait_for_products<Later>();
  pin(matrix);
}

}  // namespace attnlab::cuda
