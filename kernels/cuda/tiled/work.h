// What the planner tells the tiled kernel.
//
// For each KV head, a sequence's queries form a matrix with one row for each token and each query
// head of the group, heads fastest. All its rows read the same keys, so a tile of K or V is loaded
// once for the whole group. A work item is a tile of those rows against a run of key tiles; it is
// run by one thread block for each KV head.
#pragma once

#include "kernels/cuda/visible_keys.h"

namespace attnlab::cuda {

/// Keys and tokens stay below this, so that the main loop counts in 32 bits.
constexpr int64_t tiled_length_limit = int64_t{1} << 30;

struct RowTile {
  int first_token;  // in q, out and lse
  int first_head;   // of the first row, within its group
  int rows;
};

/// Numbers the key tiles that some row can see: those of the sinks, then those of the window. Tiles
/// start at multiples of their size.
struct KeyWalk {
  int first_key;
  int tiles_before_gap, gap_keys;

  __host__ __device__ int first_key_of(int tile, int tile_keys) const {
    return first_key + tile * tile_keys + (tile < tiles_before_gap ? 0 : gap_keys);
  }
};

struct WorkItem {
  RowTile rows;
  int sequence;
  VisibleKeys<int> loaded;  // any other key may hold NaN, and is replaced by zeros
  int64_t first_position;   // of rows.first_token
  int64_t first_part_row;   // in the workspace; -1 if this item yields the rows' final result
  Span<int> unmasked;       // keys that every row sees
  Span<int> tiles;          // this item's share of the walk
  KeyWalk walk;
};

/// What one thread block does at a time.
struct Task : WorkItem {
  int kv_head;
};

/// Rows whose keys were split among items. Their parts lie one after another in the workspace.
struct SplitRows {
  RowTile rows;
  int parts;
  int64_t first_part_row;
};

}  // namespace attnlab::cuda
