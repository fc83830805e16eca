// A float32 matrix in the registers of one warp, and the two products of attention.
#pragma once

#include "kernels/cuda/primitives/shared_tile.cuh"

namespace attnlab::cuda {

/// The channels that one of `Warps` warps takes: an equal run of every 64.
template <unsigned Warps>
struct ChannelShare {
  static constexpr unsigned run = 64 / Warps;
  unsigned warp;

  /// The warp's channel `own` is first() + step(own).
  __device__ unsigned first() const { return Warps == 1 ? 0 : warp * run; }
  __device__ static constexpr unsigned step(unsigned own) { return own / run * 64 + own % run; }
};

/// In the tensor cores' layout: four neighbouring lanes share every eighth row, and each owns two
/// of every eight columns. (r, c) counts a lane's own rows and columns.
template <unsigned Rows, unsigned Columns>
struct WarpMatrix {
  static constexpr unsigned own_rows = Rows / 8, own_columns = Columns / 4;
  static constexpr unsigned lanes_per_row = 4;

  float blocks[Rows / 16][Columns / 8][4] = {};

  __device__ static unsigned row(unsigned r) { return r * 8 + lane_index() / lanes_per_row; }
  __device__ static unsigned column(unsigned c) { return first_column() + column_step(c); }
  __device__ static unsigned first_column() { return lane_index() % lanes_per_row * 2; }
  __device__ static constexpr unsigned column_step(unsigned c) { return c / 2 * 8 + c % 2; }

  /// Bit c is set if column_step(c) is below `steps`.
  __device__ static uint32_t columns_before(int steps) {
    static_assert(own_columns <= 32);
    const unsigned end = max(steps, 0);
    return __funnelshift_lc(~0U, 0, end / 8 * 2 + min(end % 8, 2U));
  }

  __device__ float& operator()(unsigned r, unsigned c) {
    return blocks[r / 2][c / 2][r % 2 * 2 + c % 2];
  }

  /// Calls visit(value, c) for this lane's values in its row r.
  template <class Visit>
  __device__ void for_row(unsigned r, Visit visit) {
#pragma unroll
    for (unsigned c = 0; c < own_columns; ++c) visit((*this)(r, c), c);
  }

  template <class Function>
  __device__ void transform(Function function) {
#pragma unroll
    for (unsigned r = 0; r < own_rows; ++r) {
      for_row(r, [&](float& value, unsigned) { value = function(value); });
    }
  }

  __device__ void scale_row(unsigned r, float factor) {
    for_row(r, [&](float& value, unsigned) { value *= factor; });
  }

  /// Columns c and c + 1 of row r, rounded to T.
  template <class T>
  __device__ uint32_t pair(unsigned r, unsigned c) {
    return pack<T>((*this)(r, c), (*this)(r, c + 1));
  }

  /// The 16 rows from `first_row` and 16 columns from `first`, rounded to T. Two blocks of a
  /// product have the layout of one left operand, so they never leave their registers.
  template <class T>
  __device__ Fragment operand(unsigned first_row, unsigned first) {
    const unsigned r = first_row / 8, c = first / 4;
    return {pair<T>(r, c), pair<T>(r + 1, c), pair<T>(r, c + 2), pair<T>(r + 1, c + 2)};
  }

  /// Adds left[Rows x 16] right[16 x 16] to the 16 columns from `first`.
  template <class T>
  __device__ void add_product(unsigned first, const Fragment (&left)[Rows / 16],
                              const Fragment& right) {
#pragma unroll
    for (unsigned i = 0; i < Rows / 16; ++i) {
      multiply_add<T>(blocks[i][first / 8], left[i], right.pairs[0], right.pairs[1]);
      multiply_add<T>(blocks[i][first / 8 + 1], left[i], right.pairs[2], right.pairs[3]);
    }
  }

  /// Writes this lane's part of its row r to the whole row at `destination`.
  template <unsigned Warps>
  __device__ void store_row(unsigned r, float* destination, ChannelShare<Warps> channels) {
    destination += channels.first() + first_column();
#pragma unroll
    for (unsigned c = 0; c < own_columns; c += 2) {
      *reinterpret_cast<float2*>(destination + channels.step(column_step(c))) = {(*this)(r, c),
                                                                                 (*this)(r, c + 1)};
    }
  }

  /// Likewise, rounded to T, and only if `wanted`. Neighbours trade pairs first, so that the lanes
  /// of a row write a whole sector at a time.
  template <class T, unsigned Warps>
  __device__ void store_rounded_row(unsigned r, T* destination, bool wanted,
                                    ChannelShare<Warps> channels) {
    const bool odd = lane_index() % 2;
    destination += channels.first() + (odd ? 8 + first_column() - 2 : first_column());
#pragma unroll
    for (unsigned i = 0; i < Columns / 16; ++i) {
      const uint32_t left = pair<T>(r, 4 * i), right = pair<T>(r, 4 * i + 2);
      const uint32_t traded = __shfl_xor_sync(all_lanes, odd ? left : right, 1);
      store_if(wanted, destination + channels.step(16 * i),
               odd ? uint2{traded, right} : uint2{left, traded});
    }
  }
};

/// scores += Q Kᵀ over the warp's channels, for the queries from `first_row` and the keys from
/// `first_key`.
template <unsigned Rows, unsigned Keys, class T, unsigned QRows, unsigned KRows, unsigned Dim,
          unsigned Warps>
__device__ void add_scores(WarpMatrix<Rows, Keys>& scores, SharedTile<T, QRows, Dim>& q,
                           unsigned first_row, SharedTile<T, KRows, Dim>& k, unsigned first_key,
                           ChannelShare<Warps> channels) {
  const unsigned lane = lane_index(), first = channels.first() / chunk_values;
  const Chunk q_start = {first_row + lane % 16, first + lane / 16};
  const Chunk k_start = {first_key + lane / 16 * 8 + lane % 8, first + lane / 8 % 2};
#pragma unroll
  for (unsigned channel = 0; channel < Dim / Warps; channel += 16) {
    const unsigned chunk = channels.step(channel) / chunk_values;
    Fragment queries[Rows / 16];
#pragma unroll
    for (unsigned i = 0; i < Rows / 16; ++i) {
      queries[i] = load_matrices(q.at(q_start, {i * 16, chunk}));
    }
#pragma unroll
    for (unsigned key = 0; key < Keys; key += 16) {
      scores.template add_product<T>(key, queries, load_matrices(k.at(k_start, {key, chunk})));
    }
  }
}

/// sum += P V over the warp's channels, for the values from `first_key`. P is rounded to T.
template <class T, unsigned Rows, unsigned Columns, unsigned Keys, unsigned VRows, unsigned Dim,
          unsigned Warps>
__device__ void add_values(WarpMatrix<Rows, Columns>& sum, WarpMatrix<Rows, Keys>& p,
                           SharedTile<T, VRows, Dim>& v, unsigned first_key,
                           ChannelShare<Warps> channels) {
  const Chunk v_start = {first_key + lane_index() % 16,
                         channels.first() / chunk_values + lane_index() / 16};
#pragma unroll
  for (unsigned key = 0; key < Keys; key += 16) {
    Fragment weights[Rows / 16];
#pragma unroll
    for (unsigned i = 0; i < Rows / 16; ++i) weights[i] = p.template operand<T>(i * 16, key);
#pragma unroll
    for (unsigned column = 0; column < Columns; column += 16) {
      const uint4* row = v.at(v_start, {key, channels.step(column) / chunk_values});
      sum.template add_product<T>(column, weights, load_matrices_transposed(row));
    }
  }
}

}  // namespace attnlab::cuda
