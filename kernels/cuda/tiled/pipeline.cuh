#pragma once

#include "kernels/cuda/tiled/functions.h"
#include "kernels/cuda/tiled/shapes.cuh"

namespace attnlab::cuda {

/// Streams an item's tiles from their pages into shared memory, in the order K0 V0 K1 V1 ...
/// keys() and values() wait for their tile, and start the next copy into the buffer that was used
/// last. So 2 * stages - 1 tiles are in flight while one is in use. The whole block makes every
/// call.
///
/// A lane looks up the page of one key of a tile, one call before the copies need it.
template <class Block>
class Pipeline {
  using Tile = typename Block::KeyTile;
  using T = typename Tile::Value;

 public:
  /// Any copies that the caller has started are awaited together with the first tile of K.
  __device__ Pipeline(const TiledArguments& arguments, typename Block::Shared& shared)
      : arguments_(arguments), task_(shared.task), tiles_(shared.tiles) {
#pragma unroll
    for (unsigned stage = 0; stage < Block::stages; ++stage) {
      const int tile = task_.tiles.begin + stage;
      find_page(tile);
      start(k_buffer(tile), find_rows(tile));
      if (stage + 1 < Block::stages) start(v_buffer(tile), v_row_);
    }
  }

  __device__ Tile& keys(int tile) {
    await_copies<pending>();
    start(v_buffer(tile + Block::stages - 1), v_row_);
    find_page(tile + Block::stages);
    return k_buffer(tile);
  }

  __device__ Tile& values(int tile) {
    const T* k_row = find_rows(tile + Block::stages);
    await_copies<pending>();
    start(k_buffer(tile + Block::stages), k_row);
    return v_buffer(tile);
  }

  /// After this the tiles' memory is free for other uses.
  __device__ void drain() { await_copies<0>(); }

 private:
  static constexpr int pending = 2 * Block::stages - 2;

  __device__ Tile& k_buffer(unsigned tile) { return tiles_.k[tile % Block::stages]; }
  __device__ Tile& v_buffer(unsigned tile) { return tiles_.v[tile % Block::stages]; }

  __device__ int lane_key(int tile) const {
    return task_.walk.first_key_of(tile, Block::keys) + Block::KeyMover::named_row();
  }

  __device__ void find_page(int tile) {
    const int key = lane_key(tile);
    const int32_t* pages = arguments_.page_table + task_.sequence * arguments_.table_width;
    const bool wanted = task_.loaded.contains(key) & (tile < task_.tiles.end);
    page_ = wanted ? __ldg(pages + arguments_.page_size.quotient(key)) : -1;
  }

  /// Returns the lane's row of K, and keeps that of V for the next call of keys().
  __device__ const T* find_rows(int tile) {
    const uint32_t page = page_, head = task_.kv_head;  // unsigned, for cheaper 64-bit products
    const uint32_t slot = arguments_.page_size.remainder(lane_key(tile));
    const T* k_row = arguments_.k.row<T>(page, slot, head);
    const T* v_row = arguments_.v.row<T>(page, slot, head);
    v_row_ = page_ < 0 ? nullptr : v_row;
    return page_ < 0 ? nullptr : k_row;
  }

  __device__ void start(Tile& buffer, const T* row) {
    Block::KeyMover::start_load(buffer, 0, row);
    commit_copies();
  }

  const TiledArguments& arguments_;
  const Task& task_;
  typename Block::Tiles& tiles_;
  int page_;  // of this lane's key in the latest tile; -1 stands for zeros
  const T* v_row_;
};

}  // namespace attnlab::cuda
