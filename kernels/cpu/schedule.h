// Cuts a step into tasks that threads can run in any order.
#pragma once

#include <optional>
#include <vector>

#include "core/run/problem.h"
#include "core/support/integer.h"
#include "core/support/span.h"

namespace attnlab::cpu {

/// A tile is a run of keys that the softmax takes at once.
inline constexpr int64_t max_tile_keys = 128;
/// Tiles are padded to multiples of this many keys.
inline constexpr int64_t key_step = 8;
/// The most KV heads in one decode task.
inline constexpr int64_t max_decode_heads = 16;

/// Sizes that follow from a SIMD target's vector width and number of registers.
struct Tiling {
  int64_t panel_rows = 0;  ///< rows that prefill multiplies at once
  int64_t dim_step = 0;    ///< rows of Q, K, V and the output are padded to multiples of this
};

/// Whether each query walks a list of its own keys. If not, queries share tiles, which needs runs
/// of keys that rise with the query: spans keep to that, and so does a tree if positions do not
/// matter.
inline bool is_listed(const Problem& problem) {
  const QueryExtents& extents = problem.extents;
  const Layer& layer = problem.layer;
  const bool needs_depths =
      layer.spec.window || layer.spec.local_block || !layer.alibi_slopes.empty();
  return extents.indices.heads + extents.extra_indices.heads > 0 ||
         (extents.parents.heads > 0 && needs_depths);
}

/// Prefill puts one row in each lane of a vector. Decode has too few rows, and puts a dim in each.
enum class CodePath { prefill, decode };

/// One thread's share of a step: some rows of one sequence against some of its keys. A row is one
/// query in one query head. A KV head's row r is query r / group, in the group's head r % group.
struct Task {
  CodePath code_path = CodePath::prefill;
  int64_t sequence = 0;
  Span heads;  ///< KV heads; prefill takes one
  Span rows;   ///< of each head
  Span keys;   ///< if is_listed, places in the list of the one query that the rows share
  /// If the rows' keys are split among tasks: where this task's results start in Partials.
  std::optional<int64_t> partial;

  int64_t row_count() const { return heads.size() * rows.size(); }
};

/// Some rows of a task whose keys were split into parts, which must be joined afterwards. Part p
/// leaves row r in Partials, at first_partial + p * whole.row_count() + r.
struct Split {
  Task whole;
  Span rows;  ///< among whole.row_count()
  int64_t parts = 0;
  int64_t first_partial = 0;
};

struct Schedule {
  std::vector<Task> tasks;  ///< the longest first
  std::vector<Split> splits;
  int64_t partials = 0;
  int64_t max_rows = 0;  ///< of any task
  int64_t max_decode_rows = 0;
  int64_t max_listed = 0;
};

Schedule make_schedule(const Problem& problem, const Tiling& tiling);

/// Which query and query head a task's row stands for.
struct RowId {
  int64_t position = 0;
  int64_t token = 0;  ///< in mask and bias
  int64_t head = 0;
  int64_t index = 0;  ///< token * q_heads + head: its row in q, out and lse
};

/// Writes task.row_count() entries: head by head, and within each head row by row.
void list_rows(const Problem& problem, const Task& task, RowId* ids);

}  // namespace attnlab::cpu
