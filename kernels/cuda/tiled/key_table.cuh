// Where the keys of a task's next tiles lie. 128 threads look up one each, so every page size and
// every list costs the copies the same instructions.
#pragma once

#include "kernels/cuda/tiled/block.cuh"
#include "kernels/cuda/tiled/task_queue.cuh"

namespace attnlab::cuda {

struct FoundKey {
  int key;    // in its cache; negative if it is not to be read
  int place;  // for ALiBi; `hidden` likewise
};

/// Of the key that stands at `index` in one of the runs of a task whose keys tensors pick.
__device__ inline FoundKey pick_key(const TiledArguments& arguments, const Task& task,
                                    const VisibleKeys<int>& visible, bool is_extra, int index) {
  const KeyRules& rules = arguments.rules;
  const Tree tree = tree_of(rules, task.rows.first_token - task.first_query);
  if (arguments.schedule.list_rows == 0) {
    const int first_draft = task.q_offset;
    return {index, index < first_draft ? index : first_draft + tree.depth(index - first_draft)};
  }
  // All the rows are of one query, so a key that it does not see need not be read.
  const int token = task.rows.first_token, head = arguments.map.head(task, 0);
  if (is_extra) {
    const int key = rules.extra_lists.entry(token, head, index);
    return {key, key < 0 ? hidden : 0};
  }
  int key = index;
  if (rules.lists.entries) {
    const unsigned block = task.entry_keys, slot = block == 1 ? index : index / block;
    key = (rules.lists.entry(token, head, slot) - slot) * block + index;
  }
  const int place = place_seen(visible, tree, task.q_offset, task.first_query, key);
  return {place == hidden ? hidden : key, place};
}

/// Holds the tile in use, and the `Ahead` tiles after it.
template <class Block, unsigned Ahead>
class KeyTable {
  static constexpr unsigned batch_keys = 128, batch_tiles = batch_keys / Block::keys;
  static constexpr unsigned tiles = (1 + divide_up(Ahead + 1, batch_tiles)) * batch_tiles;

 public:
  using Rows = const std::byte * [Block::keys];  // null stands for zeros

  /// Looks up the tiles before `Ahead`. It ends in a barrier.
  __device__ void start(const TiledArguments& arguments, const Assignment<Block::rows>& work) {
#pragma unroll
    for (unsigned tile = 0; tile < Ahead; tile += batch_tiles) look_up(arguments, work, tile);
    __syncthreads();
  }

  /// Called before each tile's first barrier, after which tile + Ahead is known.
  __device__ void advance(const TiledArguments& arguments, const Assignment<Block::rows>& work,
                          unsigned tile) {
    if ((tile + Ahead) % batch_tiles == 0) look_up(arguments, work, tile + Ahead);
  }

  /// Side 0 is K.
  __device__ const Rows& rows(unsigned side, unsigned tile) const {
    return rows_[side][tile % tiles];
  }
  __device__ const int* places(unsigned tile) const {
    return Block::picks ? places_ + tile % tiles * Block::keys : nullptr;
  }

 private:
  __device__ void look_up(const TiledArguments& arguments, const Assignment<Block::rows>& work,
                          unsigned first_tile) {
    const Task& task = work.task;
    const unsigned tile = first_tile + threadIdx.x / Block::keys, row = threadIdx.x % Block::keys;
    if ((Block::threads > batch_keys && threadIdx.x >= batch_keys) || tile >= task.walk.tiles())
      return;
    const Span<int> keys = task.walk.keys_from(tile, Block::keys);
    const int index = keys.begin + row;
    FoundKey found = index < keys.end ? FoundKey{index, index} : FoundKey{hidden, hidden};
    bool is_extra = false;
    if constexpr (Block::picks) {
      if (index < keys.end && (arguments.schedule.list_rows > 0 || arguments.rules.parents)) {
        is_extra = task.walk.is_extra(tile);
        found = pick_key(arguments, task, work.visible[0], is_extra, index);
      }
      places_[tile % tiles * Block::keys + row] = found.place;
    }

    const std::byte *k = nullptr, *v = nullptr;
    if (found.key >= 0) {
      const Cache &own = arguments.own, &extra = arguments.extra;
      const int32_t* pages = is_extra ? extra.page_table + task.sequence * extra.table_width
                                      : own.page_table + task.sequence * own.table_width;
      // Unsigned, for cheaper 64-bit products.
      const uint32_t page = __ldg(pages + arguments.page_size.quotient(found.key));
      const uint32_t slot = arguments.page_size.remainder(found.key), head = task.kv_head;
      k = PagedView{is_extra ? extra.k.rows.base : own.k.rows.base, own.k.rows.strides}.row(
          page, slot, head);
      v = PagedView{is_extra ? extra.v.rows.base : own.v.rows.base, own.v.rows.strides}.row(
          page, slot, head);
    }
    rows_[0][tile % tiles][row] = k;
    if constexpr (!Block::latent) rows_[1][tile % tiles][row] = v;
  }

  Rows rows_[Block::sides][tiles];
  int places_[Block::picks ? tiles * Block::keys : 2];
};

}  // namespace attnlab::cuda
