// The device functions of `cuda-hopper`, as its host side sees them.
#pragma once

#include <cuda.h>

#include "kernels/cuda/hopper/tiles.h"
#include "kernels/cuda/tiled/functions.h"

namespace attnlab::cuda {

/// The width of every box that TMA loads: 128 bytes, as the swizzle requires.
constexpr unsigned panel_columns = 64;

struct HopperArguments {
  /// (channel, head of the group, KV head, token), with boxes of a tile's whole tokens.
  CUtensorMap q;
  /// (channel, head, slot, page), with boxes of a whole tile.
  CUtensorMap k, v;
  TiledArguments tiled;
};

struct HopperFunction {
  void (*function)(HopperArguments);
  unsigned threads;
  size_t shared_bytes;
};

/// `tile` is an index into `hopper_tiles`.
HopperFunction hopper_function_f16(size_t tile);
HopperFunction hopper_function_bf16(size_t tile);

}  // namespace attnlab::cuda
