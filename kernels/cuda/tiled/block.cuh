// A thread block of the tiled kernel: its compile-time shape, and each warp's share of its tile.
#pragma once

#include "kernels/cuda/primitives/fp8.cuh"
#include "kernels/cuda/tiled/functions.h"

namespace attnlab::cuda {

// These name the template arguments, so that a profiler shows attend_tiles<Block<half, Decode,
// Plain, Head<128, 128>>>.
struct Prefill : std::integral_constant<CodePath, prefill_path> {};
struct Medium : std::integral_constant<CodePath, medium_path> {};
struct Decode : std::integral_constant<CodePath, decode_path> {};
struct Plain : std::integral_constant<Feed, Feed::plain> {};
struct Fp8 : std::integral_constant<Feed, Feed::fp8> {};
struct Packed : std::integral_constant<Feed, Feed::packed> {};

template <unsigned Dim, unsigned VDim = Dim>
struct Head {
  static constexpr unsigned dim = Dim, v_dim = VDim;
  static constexpr bool latent = false;
};

template <unsigned Dim, unsigned VDim = Dim>
struct Latent : Head<Dim, VDim> {
  static constexpr bool latent = true;
};

template <class Element, class Path, class FeedName, class Dims>
struct Block : Dims {
  using T = Element;
  static constexpr Feed feed = FeedName::value;
  static constexpr Instance instance = {Path::value, feed, Dims::dim, Dims::v_dim, Dims::latent};
  static constexpr Tiling tiling = tiling_of(instance);
  static constexpr unsigned rows = tiling.rows, keys = tiling.keys, buffers = tiling.buffers;
  static constexpr unsigned row_warps = tiling.row_warps, key_warps = tiling.key_warps;
  static constexpr unsigned channel_warps = tiling.channel_warps;
  static constexpr unsigned threads = tiling.threads(), blocks = tiling.blocks;
  static constexpr unsigned warp_rows = rows / row_warps, warp_keys = keys / key_warps;
  static constexpr unsigned sides = Dims::latent ? 1 : 2;  // that have tiles of their own
  static constexpr bool picks = picks_keys(Path::value);

  using QueryTile = SharedTile<T, rows, Dims::dim>;
  /// A tile of V has this type too, and may leave its last columns unused.
  using KeyTile = std::conditional_t<feed == Feed::fp8, SharedTile<Fp8Pair, keys, Dims::dim / 2>,
                                     SharedTile<T, keys, Dims::dim>>;
  using Scores = WarpMatrix<warp_rows, warp_keys>;
  using Output = WarpMatrix<warp_rows, Dims::v_dim / channel_warps>;

  __device__ static unsigned row_warp() { return warp_index() % row_warps; }
  __device__ static unsigned key_warp() { return warp_index() / row_warps % key_warps; }
  __device__ static unsigned channel_warp() { return warp_index() / row_warps % channel_warps; }
  static_assert(key_warps == 1 || channel_warps == 1);

  __device__ static unsigned first_row() { return row_warp() * warp_rows; }
  __device__ static unsigned first_key() { return key_warp() * warp_keys; }
  __device__ static ChannelShare<channel_warps> channels() { return {channel_warp()}; }
};

}  // namespace attnlab::cuda
