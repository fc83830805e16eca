// How a thread block divides its tile among its warps.
#pragma once

#include "kernels/cuda/tiled/tuning.h"

namespace attnlab::cuda {

/// How keys and values get from the cache to the tensor cores.
enum class Feed {
  plain,  // as they are
  fp8,    // widened in registers
  packed  // any codes at any alignment, unpacked in shared memory
};

/// What a device function is compiled for.
struct Instance {
  CodePath path;
  Feed feed;
  unsigned dim, v_dim;
  bool latent;  // V is read from the tile of K

  bool operator==(const Instance&) const = default;
};

struct Tiling {
  unsigned rows, keys;
  unsigned row_warps = 1, key_warps = 1, channel_warps = 1;
  unsigned buffers;  // for tiles on their way in: each holds K or V, but a packed one both
  unsigned blocks;   // on a multiprocessor, which bounds the registers

  constexpr unsigned threads() const { return 32 * row_warps * key_warps * channel_warps; }
};

/// Warps take different rows and share the keys. 32 rows to a warp use each fragment of K and V
/// twice, which is what keeps the tensor cores ahead of shared memory; at dim 256 the output alone
/// would fill the registers, so there twice the warps take 16.
constexpr Tiling prefill_tiling(const Instance& of) {
  const unsigned buffers = of.feed == Feed::packed ? 1 : 2;
  if (of.v_dim > 128) return {.rows = 128, .keys = 32, .row_warps = 8, .buffers = 2, .blocks = 1};
  return {.rows = 128, .keys = 64, .row_warps = 4, .buffers = buffers, .blocks = 2};
}

/// A warp takes 16 rows, and rests if there are none. Up to dim 128, two blocks fit in 100 KiB.
constexpr Tiling medium_tiling(const Instance& of) {
  const bool packed = of.feed == Feed::packed;
  Tiling tiling = {.rows = 64, .keys = of.dim == 64 ? 64U : 32U, .row_warps = 4};
  tiling.channel_warps = of.v_dim > 256 ? 2 : 1;
  tiling.buffers = packed ? (of.dim <= 192 ? 2 : 1) : of.v_dim > 256 ? 2 : 3;
  tiling.blocks = of.v_dim <= 128 ? 3 : of.v_dim <= 256 ? 2 : 1;
  return tiling;
}

/// Warps share the rows, and take different keys, or different channels where a head is wide. All
/// that matters is to keep bytes in flight: 32 KiB or more on each multiprocessor.
constexpr Tiling decode_tiling(const Instance& of) {
  const bool packed = of.feed == Feed::packed;
  if (of.v_dim > (packed ? 128 : 256)) {
    const unsigned buffers = packed ? 2 : of.latent ? 3 : 4;
    return {.rows = 16, .keys = 16, .channel_warps = 4, .buffers = buffers, .blocks = 2};
  }
  const unsigned buffers = (of.dim <= 128 && !packed ? 3 : 2) * (of.feed == Feed::fp8 ? 2 : 1);
  return {.rows = 16,
          .keys = 64,
          .key_warps = 4,
          .buffers = buffers,
          .blocks = of.dim <= 128 ? 3U : 2U};
}

constexpr Tiling tiling_of(const Instance& of) {
  if (of.path == prefill_path) return prefill_tiling(of);
  return of.path == medium_path ? medium_tiling(of) : decode_tiling(of);
}

/// Lists and trees leave out the prefill shape, which has no register to spare for them.
constexpr bool picks_keys(CodePath path) { return path != prefill_path; }

/// The longest packed row that a block has room for: that of fp8_ds_mla, or else of q8_0.
constexpr unsigned most_packed_bytes(unsigned dim) { return dim == 576 ? 656 : dim / 32 * 34; }

}  // namespace attnlab::cuda
