// A step in the form that libraries without paging or windows run fastest: dense K and V, and tiles
// of queries that each get only the keys that they see.
#pragma once

#include <optional>

#include "bench/peers/step.h"

namespace attnlab::peers {

/// What tiles and their masks can stand for.
inline constexpr std::uint64_t tile_features =
    ATTNLAB_WINDOW | ATTNLAB_V_DIM | ATTNLAB_LATENT | ATTNLAB_INDICES | ATTNLAB_TREE;

/// One call of a library's attention.
struct QueryTile {
  Step step;
  int64_t first_query = 0;
  View q;  ///< [batch, q_heads, queries, dim], without gaps
  View k, v;
  /// [1, 1, group * queries, keys], added to the scores. It repeats for each head of a group, and
  /// has no data if every query sees every key.
  View mask;

  int64_t queries() const { return q.shape[2]; }
  /// q as [batch, kv_heads, group * queries, dim].
  View folded_q() const;
  /// Copies a result, folded or not, to its place in the step's `out`.
  void deliver(const View& result) const;
};

struct TileOptions {
  int64_t block = 0;                         ///< queries
  std::optional<DType> q_dtype, mask_dtype;  ///< by default the step's
  bool transposes_v = false;
};

/// A call that runs each tile's in turn.
Call prepare_tiles(const Step& step, const TileOptions& options,
                   const std::function<Call(const QueryTile&)>& prepare);

}  // namespace attnlab::peers
