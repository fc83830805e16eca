// From q·k to the base-2 scores that the softmax takes. Each option is a branch that the whole warp
// takes or skips once for a tile, which costs little and keeps the template instances few.
#pragma once

#include "kernels/cuda/primitives/online_softmax.cuh"
#include "kernels/cuda/tiled/functions.h"

namespace attnlab::cuda {

/// Where a warp's scores lie.
struct ScorePlace {
  const Task& task;
  unsigned first_row;  // in the tile
  int first_key;       // in the sequence

  /// Rows that only pad the tile are treated as its last real row.
  __device__ int row(unsigned warp_row) const {
    return min(static_cast<int>(first_row + warp_row), task.rows.rows - 1);
  }
};

template <unsigned Rows, unsigned Keys>
__device__ void scale_scores(WarpMatrix<Rows, Keys>& scores, const TiledArguments& arguments) {
  float factor = arguments.scale;
  if (arguments.softcap != 0) {
    scores.transform([&](float score) { return tanhf(score * arguments.scale); });
    factor = arguments.softcap;
  }
  factor *= log2_e;
  scores.transform([&](float score) { return score * factor; });
}

template <unsigned Rows, unsigned Keys>
__device__ void add_alibi(WarpMatrix<Rows, Keys>& scores, const TiledArguments& arguments,
                          const ScorePlace& place) {
  const Task& task = place.task;
#pragma unroll
  for (unsigned r = 0; r < scores.own_rows; ++r) {
    const int row = place.row(scores.row(r));
    const int head = arguments.map.head(task.rows, row, task.kv_head);
    const float slope = __ldg(arguments.alibi_slopes + head) * log2_e;
    // Subtracted as integers: a float may round a position, but holds a short distance exactly.
    const int64_t position = task.first_position + arguments.map.token(task.rows, row);
    const float distance = position - (place.first_key + static_cast<int>(scores.first_column()));
    scores.for_row(r, [&](float& score, unsigned c) {
      score -= slope * fabsf(distance - scores.column_step(c));
    });
  }
}

/// Bit i is set if `span` holds key first_key + i.
__device__ inline uint64_t span_bits(Span<int> span, int first_key) {
  const auto bits_below = [](int count) {
    return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << max(count, 0)) - 1;
  };
  return bits_below(span.end - first_key) & ~bits_below(span.begin - first_key);
}

template <unsigned Rows, unsigned Keys>
__device__ void hide_keys(WarpMatrix<Rows, Keys>& scores, const TiledArguments& arguments,
                          const ScorePlace& place) {
  constexpr unsigned words = divide_up(Keys, 64U);
  const RowTile& tile = place.task.rows;
  const int first_key = place.first_key + scores.first_column();
#pragma unroll
  for (unsigned r = 0; r < scores.own_rows; ++r) {
    const int token = tile.first_token + arguments.map.token(tile, place.row(scores.row(r)));
    const VisibleKeys<int> keys = arguments.visible[token];
    uint64_t seen[words];
#pragma unroll
    for (int word = 0; word < int{words}; ++word) {
      const int first = first_key + 64 * word;
      seen[word] = span_bits(keys.sinks, first) | span_bits(keys.recent, first);
    }
    scores.for_row(r, [&](float& score, unsigned c) {
      const unsigned step = scores.column_step(c);
      if (!(seen[step / 64] >> step % 64 & 1)) score = -INFINITY;
    });
  }
}

template <unsigned Rows, unsigned Keys>
__device__ void finish_scores(WarpMatrix<Rows, Keys>& scores, const TiledArguments& arguments,
                              const ScorePlace& place) {
  scale_scores(scores, arguments);
  if (arguments.alibi_slopes) add_alibi(scores, arguments, place);
  const Span<int> unmasked = place.task.unmasked;
  if (place.first_key < unmasked.begin || place.first_key + int{Keys} > unmasked.end) {
    hide_keys(scores, arguments, place);
  }
}

}  // namespace attnlab::cuda
