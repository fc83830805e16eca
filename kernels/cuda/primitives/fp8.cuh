// The products of attention with K and V in e4m3, which become T on their way from shared memory to
// the tensor cores.
//
// A tile holds pairs of bytes, and ldmatrix hands a lane two such pairs in each register. The even
// bytes make one operand and the odd bytes another, so within each 16 channels the products see the
// even channels first. Q is laid out to match, and the output comes in that order.
#pragma once

#include "kernels/cuda/primitives/warp_matrix.cuh"

namespace attnlab::cuda {

struct Fp8Pair {
  uint16_t bits;
};

/// Bytes 1 and 3 of `bytes`, exactly. Their fields move to those of T, and a multiplication makes
/// up for the exponent's bias, subnormals included. sm_80 has no instruction for this.
template <class T>
__device__ uint32_t widen_odd_bytes(uint32_t bytes) {
  constexpr uint32_t signs = 0x80008000, magnitudes = 0x7f007f00, minus_zeros = signs;
  uint32_t pair;
  if constexpr (std::is_same_v<T, half>) {
    constexpr uint32_t two_to_the_8 = 0x5c005c00;
    asm("fma.rn.f16x2 %0, %1, %2, %3;"
        : "=r"(pair)
        : "r"((bytes & signs) | (bytes & magnitudes) >> 1), "r"(two_to_the_8), "r"(minus_zeros));
  } else {
    constexpr uint32_t two_to_the_120 = 0x7b807b80;
    asm("fma.rn.bf16x2 %0, %1, %2, %3;"
        : "=r"(pair)
        : "r"((bytes & signs) | (bytes & magnitudes) >> 4), "r"(two_to_the_120), "r"(minus_zeros));
  }
  return pair;
}

template <class T>
__device__ uint32_t widen_even_bytes(uint32_t bytes) {
  return widen_odd_bytes<T>(bytes << 8);
}

/// Fills a tile of 16 rows from row_of(row), where null gives zeros.
template <unsigned Threads, class Tile, class RowOf>
__device__ void load_evens_first(Tile& tile, RowOf row_of) {
  const unsigned row = threadIdx.x % 16;
  const auto* source = reinterpret_cast<const uint4*>(row_of(row));
  for (unsigned chunk = threadIdx.x / 16 * 2; chunk < Tile::row_chunks; chunk += Threads / 16 * 2) {
    const uint4 low = source ? __ldg(source + chunk) : uint4{};
    const uint4 high = source ? __ldg(source + chunk + 1) : uint4{};
    const auto pick = [&](unsigned halves) {
      return uint4{__byte_perm(low.x, low.y, halves), __byte_perm(low.z, low.w, halves),
                   __byte_perm(high.x, high.y, halves), __byte_perm(high.z, high.w, halves)};
    };
    *tile.at({row, 0}, {0, chunk}) = pick(0x5410);
    *tile.at({row, 0}, {0, chunk + 1}) = pick(0x7632);
  }
}

/// Writes this lane's part of its row r of the output, with the channels back in their order.
template <unsigned Dim>
__device__ void store_in_order(WarpMatrix<16, Dim>& output, unsigned r, float* destination) {
#pragma unroll
  for (unsigned c = 0; c < output.own_columns; c += 4) {
    *reinterpret_cast<float4*>(destination + 4 * c + 2 * output.first_column()) = {
        output(r, c), output(r, c + 2), output(r, c + 1), output(r, c + 3)};
  }
}

template <class T, unsigned KRows, unsigned Dim>
__device__ void add_scores(WarpMatrix<16, 16>& scores, SharedTile<T, 16, Dim>& q,
                           unsigned first_row, SharedTile<Fp8Pair, KRows, Dim / 2>& k,
                           unsigned first_key, ChannelShare<1>) {
  const unsigned lane = lane_index();
  const Chunk q_start = {first_row + lane % 16, lane / 16};
  const Chunk k_start = {first_key + lane % 16, lane / 16};
#pragma unroll
  for (unsigned chunk = 0; chunk < Dim / 16; chunk += 2) {
    const Fragment bytes = load_matrices(k.at(k_start, {0, chunk}));
#pragma unroll
    for (unsigned i = 0; i < 2; ++i) {
      const uint32_t upper = bytes.pairs[2 * i], lower = bytes.pairs[2 * i + 1];  // 8 keys each
      scores.add_product<T>(0, {load_matrices(q.at(q_start, {0, 2 * (chunk + i)}))},
                            {widen_even_bytes<T>(upper), widen_odd_bytes<T>(upper),
                             widen_even_bytes<T>(lower), widen_odd_bytes<T>(lower)});
    }
  }
}

template <class T, unsigned VRows, unsigned Dim>
__device__ void add_values(WarpMatrix<16, Dim>& sum, WarpMatrix<16, 16>& p,
                           SharedTile<Fp8Pair, VRows, Dim / 2>& v, unsigned first_key,
                           ChannelShare<1>) {
  const Chunk v_start = {first_key + lane_index() % 16, lane_index() / 16};
  const Fragment weights[] = {p.operand<T>(0, 0)};
#pragma unroll
  for (unsigned chunk = 0; chunk < Dim / 16; chunk += 2) {
    const Fragment bytes = load_matrices_transposed(v.at(v_start, {0, chunk}));
#pragma unroll
    for (unsigned i = 0; i < 2; ++i) {
      const uint32_t upper = bytes.pairs[2 * i], lower = bytes.pairs[2 * i + 1];
      sum.template add_product<T>(16 * (chunk + i), weights,
                                  {widen_even_bytes<T>(upper), widen_even_bytes<T>(lower),
                                   widen_odd_bytes<T>(upper), widen_odd_bytes<T>(lower)});
    }
  }
}

}  // namespace attnlab::cuda
