// A step in the form that libraries without paging, windows or grouped heads run fastest: dense K
// and V, the head group folded into the query axis, and tiles of queries that each get only the
// keys that they see.
#pragma once

#include <attnlab/plugin.h>

#include <array>
#include <vector>

#include "core/run/device.h"
#include "core/support/dtype.h"

namespace attnlab::peers {

/// [batch, kv_heads, rows, width], with strides in elements.
struct View {
  std::byte* data = nullptr;
  std::array<int64_t, 4> shape{};
  std::array<int64_t, 4> strides{};
};

/// One call of a library's attention. Row r of q and out is query r / group, in head r % group.
struct QueryTile {
  int64_t first_query = 0;
  int64_t first_key = 0;  ///< the first that it is given
  View q, k, v, out;
  View mask;  ///< [1, 1, rows, keys], added to the scores; no data if every row sees every key
};

class DenseStep {
 public:
  /// Copies Q, K and V, and builds the masks. The sequences must be alike, and have queries.
  DenseStep(const attnlab_problem& problem, const attnlab_buffers& buffers, int64_t tile_queries);

  const attnlab_problem& problem() const { return problem_; }
  const std::vector<QueryTile>& tiles() const { return tiles_; }

  /// Copies every tile's `out` to its place in the step's.
  void scatter_output(const attnlab_buffers& buffers) const;

 private:
  View allocate(const std::array<int64_t, 4>& shape);
  std::byte* row_of(const View& view, int64_t sequence, int64_t head, int64_t row) const;
  int64_t first_visible(int64_t query) const;
  int64_t first_given(int64_t query) const;
  View gather_cache(const attnlab_buffers& buffers, const void* cache, attnlab_strides strides);
  View make_mask(const QueryTile& tile);
  /// Calls visit(rows of one query in `view`, their byte offset in the step's q or out, bytes).
  template <class Visit>
  void each_query(const QueryTile& tile, const View& view, const Visit& visit) const;

  const attnlab_problem& problem_;
  attnlab_sequence sequence_;
  DType dtype_;
  int64_t group_;
  std::vector<Memory> memory_;
  std::vector<QueryTile> tiles_;
};

}  // namespace attnlab::peers
