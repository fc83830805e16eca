#pragma once

#include "kernels/cuda/hopper/block.cuh"

namespace attnlab::cuda {

/// Streams the block's tiles of Q, K and V into shared memory, as far ahead as there is room.
///
/// Thread i looks up key i of each tile. A run of keys in one page goes as one box, started by its
/// first thread; the keys of any other run go one by one. A key that no row sees may hold NaN,
/// which would survive a weight of 0: it is asked for from page -1, outside the tensor, and comes
/// as zeros.
template <class Block>
class Producer {
 public:
  __device__ Producer(const HopperArguments& arguments, typename Block::Shared& shared)
      : arguments_(arguments), shared_(shared) {}

  /// Loads K a tile ahead of V, which is the order in which consumers free and need the buffers.
  __device__ void load(const Task& task) {
    if (task.tiles.empty()) return;
    Source next = find_key(task, task.tiles.begin);
    load_keys(shared_.k, key_tiles_, arguments_.k, next);
    if (warp_index() == 0) load_queries(task);
#pragma unroll 1
    for (int tile = task.tiles.begin; tile < task.tiles.end; ++tile, ++key_tiles_) {
      const Source source = next;
      if (tile + 1 < task.tiles.end) {
        next = find_key(task, tile + 1);
        load_keys(shared_.k, key_tiles_ + 1, arguments_.k, next);
      }
      load_keys(shared_.v, key_tiles_, arguments_.v, source);
    }
  }

 private:
  static constexpr unsigned row_bytes = Block::dim * sizeof(typename Block::T);

  struct Source {
    int3 place;  // head, slot and page
    bool in_whole_run;
  };

  __device__ unsigned place_in_run() const { return lane_index() & (arguments_.run_keys - 1); }

  __device__ Source find_key(const Task& task, int tile) const {
    const int key = task.walk.first_key_of(tile, Block::keys) + threadIdx.x;
    const TiledArguments& tiled = arguments_.tiled;
    const int32_t* pages = tiled.page_table + task.sequence * tiled.table_width;
    const bool wanted = task.loaded.contains(key);
    const int page = wanted ? __ldg(pages + tiled.page_size.quotient(key)) : -1;
    const int slot = tiled.page_size.remainder(key);

    const unsigned first_lane = lane_index() - place_in_run();
    const unsigned run = all_lanes >> (warp_lanes - arguments_.run_keys) << first_lane;
    const bool in_first_page = slot >= static_cast<int>(place_in_run());
    const unsigned some = __ballot_sync(all_lanes, wanted) & run;
    const unsigned together = __ballot_sync(all_lanes, wanted && in_first_page) & run;
    return {{task.kv_head, slot, page}, some == 0 || together == run};
  }

  template <class KeyRing>
  __device__ void load_keys(KeyRing& ring, unsigned number, const CacheMaps& maps,
                            const Source& source) const {
    ring.fill(number, warp_lanes * row_bytes, [&](auto& tile, Mbarrier& barrier) {
      if (source.in_whole_run && place_in_run() != 0) return;
      tile.start_load(threadIdx.x, source.in_whole_run ? maps.run : maps.key, source.place,
                      barrier);
    });
  }

  __device__ void load_queries(const Task& task) {
    const int3 place = {0, task.kv_head, task.rows.first_token};
    shared_.q.fill(query_tiles_++, arguments_.query_rows * row_bytes,
                   [&](auto& tile, Mbarrier& barrier) {
                     if (lane_index() == 0) tile.start_load(0, arguments_.q, place, barrier);
                   });
  }

  const HopperArguments& arguments_;
  typename Block::Shared& shared_;
  unsigned query_tiles_ = 0, key_tiles_ = 0;  // so far, in all tasks
};

}  // namespace attnlab::cuda
