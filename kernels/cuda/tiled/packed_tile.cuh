// Rows of codes and scales in shared memory, as a cache holds them, and their unpacking.
//
// Such rows may start at any byte, while a copy moves aligned chunks of 16. So each row is fetched
// with whatever precedes it in its first chunk, and shifted back in registers. A thread unpacks 32
// channels of one row at a time. Rows lie an odd number of chunks apart, so that neighbouring
// threads, which read the same chunk of different rows, use different banks.
#pragma once

#include "kernels/cuda/primitives/fp8.cuh"
#include "kernels/cuda/tiled/functions.h"

namespace attnlab::cuda {

template <unsigned Count>
struct Words {
  uint32_t at[Count];
};

/// Byte `index` of `bytes` minus `zero`, without a slow conversion: 2^23 has room for it.
__device__ inline float byte_level(uint32_t bytes, unsigned index, float zero) {
  return __uint_as_float(__byte_perm(bytes, 0x4b000000, 0x7650 + index)) - (0x1p23f + zero);
}

__device__ inline float low_bf16(uint32_t pair) { return __uint_as_float(pair << 16); }
__device__ inline float high_bf16(uint32_t pair) { return __uint_as_float(pair & 0xffff0000); }

/// Each turns four codes into four values of T. A scale that was rounded up may take one past f16.
template <class T>
__device__ uint2 scale_bytes(uint32_t bytes, float zero, float scale) {
  const auto value = [&](unsigned index) { return byte_level(bytes, index, zero) * scale; };
  return {pack_finite<T>(value(0), value(1)), pack_finite<T>(value(2), value(3))};
}

template <class T>
__device__ uint2 scale_fp8(uint32_t bytes, float scale) {
  const uint32_t even = widen_even_bytes<nv_bfloat16>(bytes);
  const uint32_t odd = widen_odd_bytes<nv_bfloat16>(bytes);
  return {pack_finite<T>(low_bf16(even) * scale, low_bf16(odd) * scale),
          pack_finite<T>(high_bf16(even) * scale, high_bf16(odd) * scale)};
}

template <class T>
__device__ uint2 widen_fp8(uint32_t bytes) {
  const uint32_t even = widen_even_bytes<T>(bytes), odd = widen_odd_bytes<T>(bytes);
  return {__byte_perm(even, odd, 0x5410), __byte_perm(even, odd, 0x7632)};
}

/// One row, whose first byte lies `skew` bytes into `chunks`.
struct PackedRow {
  const uint4* chunks;
  unsigned skew;

  /// `offset` must be even, and the same for each eight neighbouring lanes.
  template <unsigned Count>
  __device__ Words<Count> read(unsigned offset) const {
    constexpr unsigned loaded = divide_up(4 * Count + 28, 16U) * 4;
    uint32_t words[loaded];
#pragma unroll
    for (unsigned i = 0; i < loaded; i += 4) {
      const uint4 chunk = chunks[offset / 16 + i / 4];
      words[i] = chunk.x, words[i + 1] = chunk.y, words[i + 2] = chunk.z, words[i + 3] = chunk.w;
    }
    const unsigned shift = offset % 16 + skew;
    const auto shift_words = [&](unsigned step) {
#pragma unroll
      for (unsigned i = 0; i < Count + step; ++i) {
        const uint32_t near = words[i], far = i + step < loaded ? words[i + step] : 0;
        words[i] = shift & 4 * step ? far : near;
      }
    };
    shift_words(4);
    shift_words(2);
    shift_words(1);
    Words<Count> result;
#pragma unroll
    for (unsigned i = 0; i < Count; ++i)
      result.at[i] = __funnelshift_r(words[i], words[i + 1], shift * 8);
    return result;
  }

  __device__ float scale(const Packing& packing, unsigned group) const {
    const uint32_t bits = read<1>(packing.first_scale + group * packing.scale_step).at[0];
    return packing.scale_bytes == 2 ? __half2float(__ushort_as_half(bits)) : __uint_as_float(bits);
  }

  /// Hands each eight channels of a run to store(index, chunk).
  template <class T, class Store>
  __device__ void unpack(const Packing& packing, unsigned run, Store store) const {
    const auto store_all = [&](auto four_of) {
#pragma unroll
      for (unsigned i = 0; i < 4; ++i) {
        const uint2 low = four_of(2 * i), high = four_of(2 * i + 1);
        store(i, uint4{low.x, low.y, high.x, high.y});
      }
    };
    const unsigned group = packing.group_runs.quotient(run);
    const unsigned offset =
        packing.first_codes + group * packing.codes_step + 32 * packing.group_runs.remainder(run);
    Words<8> codes = read<8>(offset);
    if (packing.scale_bytes == 0)
      return store_all([&](unsigned i) { return widen_fp8<T>(codes.at[i]); });
    const float factor = scale(packing, group);
    if (packing.codes == Packing::fp8)
      return store_all([&](unsigned i) { return scale_fp8<T>(codes.at[i], factor); });

    // Both kinds of integer become unsigned bytes.
    const bool nibbles = packing.codes == Packing::uint4;
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) {
      codes.at[4 + i] = nibbles ? codes.at[i] >> 4 & 0x0f0f0f0f : codes.at[4 + i] ^ 0x80808080;
      codes.at[i] = nibbles ? codes.at[i] & 0x0f0f0f0f : codes.at[i] ^ 0x80808080;
    }
    store_all([&](unsigned i) { return scale_bytes<T>(codes.at[i], nibbles ? 8 : 128, factor); });
  }

  /// Likewise for a run in bf16.
  template <class T, class Store>
  __device__ void unpack_tail(const Packing& packing, unsigned run, Store store) const {
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) {
      const Words<4> pairs = read<4>(packing.tail + 64 * (run - packing.coded_runs) + 16 * i);
      const auto as_t = [&](unsigned j) {
        return pack_finite<T>(low_bf16(pairs.at[j]), high_bf16(pairs.at[j]));
      };
      store(i, uint4{as_t(0), as_t(1), as_t(2), as_t(3)});
    }
  }
};

template <unsigned Rows, unsigned MostBytes, unsigned Threads>
class PackedTile {
  static constexpr unsigned pitch = divide_up(MostBytes + 15, 16U) | 1;
  static constexpr unsigned run_lanes = 8, runs = Threads / run_lanes;

 public:
  /// A null source gives zeros.
  __device__ void start_load(const std::byte* const (&sources)[Rows], int row_bytes) {
#pragma unroll 1
    for (unsigned row = threadIdx.x / run_lanes; row < Rows; row += runs) {
      const std::byte* source = sources[row];
      const int skew = reinterpret_cast<uintptr_t>(source) % 16, end = skew + row_bytes;
      skews_[row] = skew;
#pragma unroll
      for (unsigned step = 0; step < pitch; step += run_lanes) {
        const int chunk = step + threadIdx.x % run_lanes, left = end - 16 * chunk;
        if (left <= 0) break;
        start_copy(&chunks_[row * pitch + chunk], source - skew + 16 * chunk,
                   source ? min(left, 16) : 0);
      }
    }
  }

  /// Fills the first `dim` columns of `tile`.
  template <class Tile>
  __device__ void unpack(const Packing& packing, unsigned dim, Tile& tile) const {
    using T = typename Tile::Value;
    const unsigned index = threadIdx.x % Rows;
    const PackedRow row = {chunks_ + index * pitch, skews_[index]};
#pragma unroll 1
    for (unsigned run = threadIdx.x / Rows; run < dim / 32; run += Threads / Rows) {
      const auto store = [&](unsigned i, uint4 chunk) {
        *tile.in_four({index, 4 * run}, i) = chunk;
      };
      if (MostBytes == most_packed_bytes(576) && run >= packing.coded_runs) {
        row.unpack_tail<T>(packing, run, store);
      } else {
        row.unpack<T>(packing, run, store);
      }
    }
  }

 private:
  uint4 chunks_[Rows * pitch + 3];  // a read may run past the last row
  uint8_t skews_[Rows];
};

}  // namespace attnlab::cuda
