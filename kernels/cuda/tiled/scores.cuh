// From q·k to the scores that the softmax takes. Each option is a branch that the whole warp takes
// or skips once for a tile, which costs little and keeps the template instances few.
#pragma once

#include "kernels/cuda/primitives/online_softmax.cuh"
#include "kernels/cuda/tiled/functions.h"
#include "kernels/cuda/visible_keys.cuh"

namespace attnlab::cuda {

/// Finishes one warp's scores of a tile. With `Picks`, lists or a tree may choose the keys.
template <unsigned Rows, unsigned Keys, unsigned TileKeys, bool Picks>
struct ScoreFinisher {
  using Scores = WarpMatrix<Rows, Keys>;

  const TiledArguments& arguments;
  const Task& task;
  const VisibleKeys<int>* visible;  // for each of the task's tokens
  const int* places;                // of the tile's keys, if Picks
  int tile;
  unsigned first_row, first_key;  // within the tile

  /// Afterwards a score times scoring.factor is in base 2, and -inf where its key is hidden.
  __device__ void finish(Scores& scores) const {
    if (arguments.scoring.transforms) {
      scale(scores);
      if (arguments.scoring.alibi_slopes && !(Picks && task.walk.is_extra(tile))) add_alibi(scores);
    }
    if (!task.unmasked_tiles.contains(tile)) hide_keys(scores);
  }

 private:
  /// Rows that only pad the tile are treated as its last real row.
  __device__ int row(unsigned r) const {
    return min(static_cast<int>(first_row + Scores::row(r)), task.rows.rows - 1);
  }
  __device__ Tree tree() const {
    return Picks ? tree_of(arguments.rules, task.rows.first_token - task.first_query) : Tree{};
  }
  /// From the key of this lane's first column to the end of the tile's run.
  __device__ Span<int> lane_keys() const {
    const Span<int> keys = task.walk.keys_from(tile, TileKeys);
    return {keys.begin + int(first_key + Scores::first_column()), keys.end};
  }

  __device__ void scale(Scores& scores) const {
    const float inner = arguments.scoring.scale, cap = arguments.scoring.softcap * log2_e;
    if (cap == 0) {
      scores.transform([&](float score) { return score * (inner * log2_e); });
    } else if (arguments.scoring.softcap <= 128) {
      // tanh x = 1 - 2 / (1 + e^2x). Its error is about 3e-7 even where x is tiny. Times such a
      // cap, that stays under a tenth of what rounding the weight to f16 adds.
      scores.transform([&](float score) {
        return fmaf(fast_reciprocal(1 + fast_exp2(score * (2 * log2_e * inner))), -2 * cap, cap);
      });
    } else {
      scores.transform([&](float score) { return tanhf(score * inner) * cap; });
    }
  }

  __device__ void add_alibi(Scores& scores) const {
    const int first = lane_keys().begin;
#pragma unroll
    for (unsigned r = 0; r < Scores::own_rows; ++r) {
      const int head = arguments.map.head(task, row(r));
      const float slope = __ldg(arguments.scoring.alibi_slopes + head) * log2_e;
      const int64_t position =
          task.q_offset + tree().depth(task.first_query + arguments.map.token(task, row(r)));
      // Subtracted as integers: a float may round a position, but holds a short distance exactly.
      const float to_first = position - first;
      scores.for_row(r, [&](float& score, unsigned c) {
        const float distance = Picks ? float(position - places[first_key + Scores::column(c)])
                                     : to_first - Scores::column_step(c);
        score -= slope * fabsf(distance);
      });
    }
  }

  __device__ void hide_keys(Scores& scores) const {
    if (Picks && arguments.schedule.list_rows > 0) return hide_unlisted(scores);
    const Span<int> keys = lane_keys();
#pragma unroll
    for (unsigned r = 0; r < Scores::own_rows; ++r) {
      const uint32_t seen = seen_columns(arguments.map.token(task, row(r)), keys);
      scores.for_row(r, [&](float& score, unsigned c) {
        if (!(seen & 1U << c)) score = -INFINITY;
      });
    }
  }

  __device__ void hide_unlisted(Scores& scores) const {
#pragma unroll
    for (unsigned r = 0; r < Scores::own_rows; ++r) {
      scores.for_row(r, [&](float& score, unsigned c) {
        if (places[first_key + Scores::column(c)] == hidden) score = -INFINITY;
      });
    }
  }

  /// Bit c says whether the token sees the key of this lane's column c.
  __device__ uint32_t seen_columns(int token, Span<int> keys) const {
    const Tree drafts = tree();
    const int end = drafts.parents ? min(keys.end, int(task.q_offset)) : keys.end;
    const auto columns_in = [&](Span<int> span) {
      return Scores::columns_before(min(span.end, end) - keys.begin) &
             ~Scores::columns_before(span.begin - keys.begin);
    };
    const VisibleKeys<int> own = visible[token];
    uint32_t seen = columns_in(own.recent);
    if (keys.begin < own.sinks.end) seen |= columns_in(own.sinks);
    if (!drafts.parents || keys.begin + int{Keys} <= end) return seen;

    int draft = task.first_query + token;
#pragma unroll 1
    for (int place = task.q_offset + drafts.depth(draft); draft >= 0; --place) {
      const int key = task.q_offset + draft;
      if (own.contains(place) && key < keys.end) {
        seen |= Scores::columns_before(key + 1 - keys.begin) &
                ~Scores::columns_before(key - keys.begin);
      }
      draft = drafts.parents[draft];
    }
    return seen;
  }
};

}  // namespace attnlab::cuda
