// The warps that run ahead of the tensor cores.
#pragma once

#include "kernels/cuda/hopper/block.cuh"

namespace attnlab::cuda {

/// Finds each task while the one before is running.
template <class Block>
__device__ void find_tasks(const TiledArguments& arguments, typename Block::Shared& shared) {
  bool is_done = false;
#pragma unroll 1
  for (unsigned round = 0; !is_done; ++round) {
    shared.work.fill(round, [&](auto& next, Mbarrier& barrier) {
      shared.queue.take(arguments, round, next);
      is_done = next.task.rows.rows == 0;
      __syncwarp();
      if (lane_index() == 0) barrier.arrive();
    });
  }
}

/// Calls keys(round, tile, count) and values(count) for the block's tiles, where `count` runs on
/// from task to task. K is a tile ahead of V, which is the order in which consumers need them.
template <class Shared, class Keys, class Values>
__device__ void follow_stream(Shared& shared, Keys keys, Values values) {
  unsigned count = 0;
#pragma unroll 1
  for (unsigned round = 0; shared.has_task(round); ++round) {
    const int tiles = shared.tiles_of(round);
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile, ++count) {
      keys(round, tile, count);
      if (count > 0) values(count - 1);
    }
    shared.release_task(round);
  }
  if (count > 0) values(count - 1);
}

template <class Shared>
__device__ void relay_tiles(Shared& shared) {
  follow_stream(
      shared, [&](unsigned, int, unsigned count) { shared.k.relay(count); },
      [&](unsigned count) { shared.v.relay(count); });
}

/// Streams the block's tiles of Q, K and V into shared memory, as far ahead as there is room.
///
/// A full tile within one page goes as one TMA box. Any other goes by cp.async, where a lane looks
/// up each key. That fills the rest of a short tile with zeros: what lies behind its keys may be
/// NaN, which would survive a weight of 0.
template <class Block>
class Loader {
 public:
  __device__ Loader(const HopperArguments& arguments, typename Block::Shared& shared)
      : arguments_(arguments), tiled_(arguments.tiled), shared_(shared) {}

  __device__ void run() {
    Source latest = {}, of_values = {};
    const auto load_keys = [&](unsigned round, int tile, unsigned count) {
      const Task& task = shared_.work[round].task;
      latest = find(task, tile);
      if (count == 0) of_values = latest;
      load(shared_.k, count, arguments_.k, tiled_.own.k.rows, latest);
      if (tile == 0 && threadIdx.x == 0) load_queries(round, task);
    };
    follow_stream(shared_, load_keys, [&](unsigned count) {
      load(shared_.v, count, arguments_.v, tiled_.own.v.rows, of_values);
      of_values = latest;
    });
    asm volatile("cp.async.wait_all;" ::: "memory");
  }

 private:
  static constexpr unsigned threads = Block::loading_warps * warp_lanes;
  static constexpr unsigned lane_keys = Block::keys / threads;

  /// Of the keys threadIdx.x + i * threads of a tile.
  struct Source {
    int pages[lane_keys];  // -1 stands for zeros
    int slots[lane_keys];
    int kv_head;
    bool is_box;
  };

  __device__ Source find(const Task& task, int tile) const {
    const Span<int> keys = task.walk.keys_from(tile, Block::keys);
    const Divisor& page_size = tiled_.page_size;
    const int32_t* pages = tiled_.own.page_table + task.sequence * tiled_.own.table_width;
    const int room = min(keys.size(), page_size.value() - page_size.remainder(keys.begin));
    Source source = {.kv_head = task.kv_head, .is_box = room >= int{Block::keys}};
#pragma unroll
    for (unsigned i = 0; i < lane_keys; ++i) {
      const int key = keys.begin + threadIdx.x + i * threads;
      source.pages[i] = key < keys.end ? __ldg(pages + page_size.quotient(key)) : -1;
      source.slots[i] = page_size.remainder(key);
    }
    return source;
  }

  template <class KeyRing>
  __device__ void load(KeyRing& ring, unsigned number, const CUtensorMap& map,
                       const PagedView& view, const Source& source) const {
    ring.fill(number, [&](auto& tile, Mbarrier& barrier) {
      if (source.is_box) {
        if (threadIdx.x != 0) return barrier.arrive();
        return tile.start_box(map, {source.kv_head, source.slots[0], source.pages[0]}, Block::keys,
                              barrier);
      }
#pragma unroll
      for (unsigned i = 0; i < lane_keys; ++i) {
        // Unsigned, for cheaper 64-bit products.
        const uint32_t page = source.pages[i], slot = source.slots[i], head = source.kv_head;
        const std::byte* own = source.pages[i] < 0 ? nullptr : view.row(page, slot, head);
        tile.template start_load<warp_lanes, warp_lanes>(
            tile.row_chunks, [&](unsigned row) { return from_lane(own, row); },
            warp_index() * warp_lanes + i * threads);
      }
      barrier.arrive_after_copies();
    });
    __syncwarp();
  }

  __device__ void load_queries(unsigned round, const Task& task) {
    shared_.q.fill(round, [&](auto& tile, Mbarrier& barrier) {
      tile.start_box(arguments_.q, {0, task.kv_head, task.rows.first_token},
                     tiled_.schedule.tile_rows.value(), barrier);
    });
  }

  const HopperArguments& arguments_;
  const TiledArguments& tiled_;
  typename Block::Shared& shared_;
};

}  // namespace attnlab::cuda
