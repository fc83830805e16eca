// How the sequences of a step become tasks. The blocks of a launch each do this arithmetic on the
// lengths in device memory (task_queue.cuh). The host does it only to find how much room they need.
#pragma once

#include <cmath>

#include "kernels/cuda/tiled/work.h"

namespace attnlab::cuda {

struct SequenceSize {
  int rows = 0;  // for each KV head
  int row_tiles = 0;
  int keys = 0;  // no tile of rows walks more
};

/// What is the same for every step that one shape of block runs.
struct Schedule {
  static constexpr int most_waves = 4;
  /// Joining parts takes about as long as one block takes for this many keys.
  static constexpr int fewest_keys_to_split = 256;

  int batch;
  Divisor group, kv_heads;
  /// A bundle is the rows that see the same keys. Under lists it has this many; else this is 0, and
  /// it is a whole sequence.
  int list_rows;
  Span<int> bundle_rows;  // of the sequences that this shape takes
  int list_width;         // -1 without a list
  int index_block;
  int extra_keys;
  int reach;  // the most keys that one query sees by its position

  Divisor tile_rows, tile_keys;
  Divisor grain;      // parts are cut at multiples of this many keys
  bool aligns_tiles;  // with the pages, for TMA
  int processors, resident_blocks;
  Divisor least_part;  // keys, where parts serve to fill idle multiprocessors
  Divisor cheap_part;  // keys for which a part's own traffic hardly counts
  float waves_per_key;
  int most_parts;
  int forced_parts;  // 0: none
  bool batch_invariant;

  /// The keys that an entry of a list names, but no more than the sequence has.
  __host__ __device__ int keys_of_entry(int kv_len) const { return std::min(index_block, kv_len); }

  __host__ __device__ SequenceSize size_of(int q_len, int kv_len) const {
    const int rows = q_len * group.value();
    if (q_len <= 0 || !bundle_rows.contains(list_rows > 0 ? list_rows : rows)) return {};
    const int own_keys =
        list_width >= 0 ? list_width * keys_of_entry(kv_len) : std::min(kv_len, reach + q_len - 1);
    const int row_tiles = list_rows > 0 ? rows / list_rows * tile_rows.quotient_up(list_rows)
                                        : tile_rows.quotient_up(rows);
    return {rows, row_tiles, own_keys + extra_keys};
  }

  /// In keys that a tile of rows walks.
  __host__ __device__ int64_t work_of(const SequenceSize& size) const {
    return int64_t{size.row_tiles * kv_heads.value()} * size.keys;
  }

  /// The tasks that splitting aims at: whole waves of blocks, and more than one only if the tasks
  /// stay long. Shorter tasks even out a ragged batch.
  __host__ __device__ int tasks_wanted(float work) const {
    const float waves = std::fmin(std::fmax(work * waves_per_key, 1.0f), float{most_waves});
    return resident_blocks * (batch_invariant ? 1 : int(waves));
  }

  /// Into how many parts a tile of rows is split if its `keys` are `share` of the step's work. It
  /// gets that share of `tasks`, rounded down, since one too many would wait for another wave.
  __host__ __device__ int parts_of(int keys, float share, int tasks) const {
    if (forced_parts > 0) return std::max(1, std::min(forced_parts, tile_keys.quotient_up(keys)));
    if (keys < fewest_keys_to_split) return 1;
    constexpr float rounding = 1.00001f;  // so that a share that is exact counts as exact
    const int room = int(share * rounding * tasks);
    const int to_fill = int(std::ceil(share * (1 / rounding) * processors));
    const int worthwhile =
        std::max(std::min(to_fill, least_part.quotient(keys)), cheap_part.quotient(keys));
    return std::max(1, std::min(std::min(room, most_parts), worthwhile));
  }

  __host__ __device__ int parts_of(const SequenceSize& size, float step_work) const {
    if (size.rows == 0) return 0;
    const float work = batch_invariant ? float(work_of(size)) : step_work;
    return parts_of(size.keys, size.keys / std::fmax(work, 1.0f), tasks_wanted(work));
  }

  /// The rows of a sequence that tile `index` holds.
  __host__ __device__ Span<int> rows_of_tile(const SequenceSize& size, unsigned index) const {
    const int bundle = list_rows > 0 ? list_rows : size.rows;
    const unsigned tiles = tile_rows.quotient_up(bundle);
    const int start = index / tiles * bundle, first = start + index % tiles * tile_rows.value();
    return {first, std::min(first + tile_rows.value(), start + bundle)};
  }
};

}  // namespace attnlab::cuda
