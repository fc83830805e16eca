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

/// The channel that stands at `place` when the even ones come first.
__device__ inline int evens_first_channel(int place) {
  return place / 16 * 16 + place % 8 * 2 + place / 8 % 2;
}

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

/// Fills a row's 16 channels from `chunk` on, the even ones first. A null `source` gives zeros.
template <class Tile>
__device__ void load_evens_first(Tile& tile, Chunk chunk, const typename Tile::Value* source) {
  uint4 low = {}, high = {};
  if (source) {
    low = __ldg(reinterpret_cast<const uint4*>(source) + chunk.index);
    high = __ldg(reinterpret_cast<const uint4*>(source) + chunk.index + 1);
  }
  const auto pick = [&](unsigned halves) {
    return uint4{__byte_perm(low.x, low.y, halves), __byte_perm(low.z, low.w, halves),
                 __byte_perm(high.x, high.y, halves), __byte_perm(high.z, high.w, halves)};
  };
  *tile.at({chunk.row, 0}, {0, chunk.index}) = pick(0x5410);
  *tile.at({chunk.row, 0}, {0, chunk.index + 1}) = pick(0x7632);
}

template <unsigned Rows, unsigned Keys, class T, unsigned KRows, unsigned Dim>
__device__ WarpMatrix<16, 16> multiply_transposed(SharedTile<T, 16, Dim>& q, unsigned first_row,
                                                  SharedTile<Fp8Pair, KRows, Dim / 2>& k,
                                                  unsigned first_key) {
  static_assert(Rows == 16 && Keys == 16);
  const unsigned lane = lane_index();
  const Chunk q_start = {first_row + lane % 16, lane / 16};
  const Chunk k_start = {first_key + lane % 16, lane / 16};
  WarpMatrix<16, 16> product;
#pragma unroll
  for (unsigned chunk = 0; chunk < Dim / 16; chunk += 2) {
    const Fragment bytes = load_matrices(k.at(k_start, {0, chunk}));
#pragma unroll
    for (unsigned i = 0; i < 2; ++i) {
      const uint32_t upper = bytes.pairs[2 * i], lower = bytes.pairs[2 * i + 1];  // 8 keys each
      product.add_product<T>(0, {load_matrices(q.at(q_start, {0, 2 * (chunk + i)}))},
                             {widen_even_bytes<T>(upper), widen_odd_bytes<T>(upper),
                              widen_even_bytes<T>(lower), widen_odd_bytes<T>(lower)});
    }
  }
  return product;
}

template <class T, unsigned VRows, unsigned Dim>
__device__ void multiply_into(WarpMatrix<16, Dim>& sum, WarpMatrix<16, 16>& p,
                              SharedTile<Fp8Pair, VRows, Dim / 2>& v, unsigned first_key) {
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
