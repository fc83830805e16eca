// How a thread block divides its tile among its warps, and what it keeps in shared memory.
#pragma once

#include "kernels/cuda/primitives/fp8.cuh"
#include "kernels/cuda/tiled/work.h"

namespace attnlab::cuda {

/// Warps take different rows and share the keys. 32 rows to a warp use each fragment of K and V
/// twice, which is what keeps the tensor cores ahead of shared memory; at dim 256 the output alone
/// would fill the registers, so there twice the warps take 16.
template <unsigned Dim>
struct PrefillShape {
  static constexpr unsigned dim = Dim, rows = 128, keys = Dim <= 128 ? 64 : 32;
  static constexpr unsigned row_warps = Dim <= 128 ? 4 : 8, key_warps = 1;
  static constexpr unsigned stages = 1;
  static constexpr unsigned blocks_per_multiprocessor = Dim <= 128 ? 2 : 1;
  static constexpr bool fp8 = false;
};

/// Warps share the rows and take different keys. All that matters is to keep bytes in flight: 24 to
/// 48 KiB for each block.
template <unsigned Dim>
struct DecodeShape {
  static constexpr unsigned dim = Dim, rows = 16, keys = 64;
  static constexpr unsigned row_warps = 1, key_warps = 4;
  static constexpr unsigned stages = Dim <= 128 ? 2 : 1;
  static constexpr unsigned blocks_per_multiprocessor = Dim <= 128 ? 3 : 2;
  static constexpr bool fp8 = false;
};

/// An fp8 tile has half the bytes, so twice as many stages keep the same bytes in flight.
template <unsigned Dim>
struct Fp8DecodeShape : DecodeShape<Dim> {
  static constexpr unsigned stages = 2 * DecodeShape<Dim>::stages;
  static constexpr bool fp8 = true;
};

template <class Element, class Shape>
struct Block : Shape {
  using T = Element;
  static constexpr unsigned warps = Shape::row_warps * Shape::key_warps;
  static constexpr unsigned threads = warps * warp_lanes;
  static constexpr unsigned warp_rows = Shape::rows / Shape::row_warps;
  static constexpr unsigned warp_keys = Shape::keys / Shape::key_warps;

  __device__ static unsigned first_row() { return warp_index() % Shape::row_warps * warp_rows; }
  __device__ static unsigned key_warp() {
    return warp_index() / Shape::row_warps % Shape::key_warps;
  }
  __device__ static unsigned first_key() { return key_warp() * warp_keys; }

  using QueryTile = SharedTile<T, Shape::rows, Shape::dim>;
  using KeyTile = std::conditional_t<Shape::fp8, SharedTile<Fp8Pair, Shape::keys, Shape::dim / 2>,
                                     SharedTile<T, Shape::keys, Shape::dim>>;
  using QueryMover = RowMover<QueryTile, warp_rows, warp_lanes>;
  using KeyMover = RowMover<KeyTile, Shape::keys, threads>;

  struct Tiles {
    QueryTile q;
    KeyTile k[Shape::stages], v[Shape::stages];
  };

  struct Shared {
    Tiles tiles;
    Task task;  // read from here when needed, since no register is to spare
  };
  static_assert(sizeof(Shared) <= 99 * 1024, "the most that sm_86 and sm_89 give a block");
};

}  // namespace attnlab::cuda
