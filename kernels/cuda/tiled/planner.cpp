#include "kernels/cuda/tiled/planner.h"

#include <algorithm>
#include <span>

namespace attnlab::cuda {
namespace {

Span<int> narrow(Span<int64_t> span) {
  return {static_cast<int>(span.begin), static_cast<int>(span.end)};
}

Span<int> hull(Span<int> a, Span<int> b) {
  if (a.empty() || b.empty()) return a.empty() ? b : a;
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

Span<int> overlap(Span<int> a, Span<int> b) {
  return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}

/// Sets the keys that `item` loads, masks and walks, from what each of its tokens sees.
void cover_keys(WorkItem& item, std::span<const VisibleKeys<int>> tokens, int tile_keys) {
  auto& [sinks, recent] = item.loaded;
  item.unmasked = tokens.front().recent;
  for (const VisibleKeys<int>& token : tokens) {
    sinks = hull(sinks, token.sinks);
    recent = hull(recent, token.recent);
    item.unmasked = overlap(item.unmasked, token.recent);
  }
  const Span<int> all = hull(sinks, recent);
  const int first_tile = all.begin / tile_keys;
  const Span<int> gap = {divide_up(sinks.end, tile_keys), recent.begin / tile_keys};
  const int gap_tiles = sinks.empty() || gap.empty() ? 0 : gap.size();
  item.walk = {.first_key = first_tile * tile_keys,
               .tiles_before_gap = gap.begin - first_tile,
               .gap_keys = gap_tiles * tile_keys};
  item.tiles = {0, divide_up(all.end, tile_keys) - first_tile - gap_tiles};
}

/// Each part of a split reads Q again and sends its result through the workspace. That costs about
/// 6 bytes for each row and channel, while K and V together cost 4 for each key and channel. So a
/// part must have at least this many keys, which keeps the overhead under 2.5% of a decode's
/// reads, and under the time of about two key tiles in a prefill.
int fewest_keys_per_split(CodePath path, int rows, attnlab_dtype kv_dtype) {
  if (path == prefill_path) return 512;
  return std::max(256, 64 * rows) * (kv_dtype == ATTNLAB_FP8 ? 2 : 1);
}

class Planner {
 public:
  Planner(const attnlab_problem& problem, const std::array<CodePathShape, path_count>& shapes,
          const Tuning& tuning)
      : problem_(problem),
        shapes_(shapes),
        tuning_(tuning),
        group_(problem.q_heads / problem.kv_heads) {}

  WorkList plan() && {
    for (int sequence = 0; sequence < problem_.batch; ++sequence) {
      add_tokens(problem_.sequences[sequence]);
      add_row_tiles(sequence);
      // Splitting is the only choice that looks beyond one sequence.
      if (problem_.features & ATTNLAB_BATCH_INVARIANT) split_pending();
    }
    split_pending();
    // Blocks start in order, so the short ones fill the device as the long ones end.
    for (std::vector<WorkItem>& items : work_.items) {
      std::stable_sort(items.begin(), items.end(), [](const WorkItem& a, const WorkItem& b) {
        return a.tiles.size() > b.tiles.size();
      });
    }
    return std::move(work_);
  }

 private:
  void add_tokens(const attnlab_sequence& sequence) {
    work_.visible.resize(std::max<size_t>(work_.visible.size(), sequence.q_begin + sequence.q_len));
    for (int64_t index = 0; index < sequence.q_len; ++index) {
      const VisibleKeys<int64_t> keys = visible_keys(problem_, sequence, index);
      work_.visible[sequence.q_begin + index] = {narrow(keys.sinks), narrow(keys.recent)};
    }
  }

  void add_row_tiles(int index) {
    const attnlab_sequence& sequence = problem_.sequences[index];
    const int64_t rows = sequence.q_len * group_;
    const CodePath path =
        tuning_.path.value_or(rows <= shapes_[decode_path].rows ? decode_path : prefill_path);
    const CodePathShape& shape = shapes_[path];
    for (int64_t row = 0; row < rows; row += shape.rows) {
      const RowTile tile = {.first_token = static_cast<int>(sequence.q_begin + row / group_),
                            .first_head = static_cast<int>(row % group_),
                            .rows = static_cast<int>(std::min<int64_t>(shape.rows, rows - row))};
      WorkItem item = {.rows = tile,
                       .sequence = index,
                       .first_position = sequence.q_offset + row / group_,
                       .first_part_row = -1};
      const int tokens = divide_up(tile.first_head + tile.rows, group_);
      cover_keys(item, std::span(work_.visible).subspan(tile.first_token, tokens), shape.keys);
      pending_[path].push_back(item);
    }
  }

  /// Splits each item into parts, so that its share of the device's resident blocks matches its
  /// share of the work. The count is rounded down, since one block too many would wait for a second
  /// wave.
  void split_pending() {
    for (const CodePath path : {prefill_path, decode_path}) {
      const CodePathShape& shape = shapes_[path];
      int64_t all_tiles = 0;
      for (const WorkItem& item : pending_[path]) all_tiles += item.tiles.size();
      for (const WorkItem& item : pending_[path]) {
        const int64_t tiles = item.tiles.size();
        const int64_t share =
            tiles * shape.resident_blocks / std::max<int64_t>(all_tiles * problem_.kv_heads, 1);
        const int64_t worthwhile =
            tiles * shape.keys / fewest_keys_per_split(path, item.rows.rows, problem_.kv_dtype);
        const int64_t parts = tuning_.splits ? *tuning_.splits : std::min(share, worthwhile);
        add_parts(path, item, static_cast<int>(std::min(parts, tiles)));
      }
      pending_[path].clear();
    }
  }

  void add_parts(CodePath path, WorkItem item, int parts) {
    if (parts <= 1) return work_.items[path].push_back(item);
    work_.splits.push_back({.rows = item.rows, .parts = parts, .first_part_row = work_.part_rows});
    const int64_t tiles = item.tiles.size();
    for (int part = 0; part < parts; ++part) {
      item.tiles = narrow({tiles * part / parts, tiles * (part + 1) / parts});
      item.first_part_row = work_.part_rows;
      work_.items[path].push_back(item);
      work_.part_rows += item.rows.rows;
    }
  }

  const attnlab_problem& problem_;
  const std::array<CodePathShape, path_count>& shapes_;
  const Tuning& tuning_;
  int group_;
  std::array<std::vector<WorkItem>, path_count> pending_;  // not yet split
  WorkList work_;
};

}  // namespace

WorkList plan_work(const attnlab_problem& problem,
                   const std::array<CodePathShape, path_count>& shapes, const Tuning& tuning) {
  return Planner(problem, shapes, tuning).plan();
}

}  // namespace attnlab::cuda
