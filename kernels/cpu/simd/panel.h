// Prefill's two matrix products. A panel is a matrix [lines, rows] of words: up to panel_rows of a
// task's rows lie across the lanes, and words of K and V are broadcast, so neither K nor V is ever
// transposed.
#pragma once

#include "kernels/cpu/simd/rows.h"
#include "kernels/cpu/simd/scores.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

inline constexpr int64_t panel_vectors = registers == 32 ? 2 : 3;
inline constexpr int64_t panel_rows = panel_vectors * lanes;
/// With 16 registers a strip is small, and its loop's overhead would show unless it is unrolled.
inline constexpr int depth_unroll = registers == 32 ? 1 : 4;

/// A product takes a step of its Prefetcher for every so many lines.
inline constexpr int64_t step_lines = 8;
inline int64_t steps(int64_t lines) { return ceil_div(lines, step_lines); }
inline int64_t score_steps(int64_t keys, int64_t depth) {
  return steps(keys) * ceil_div(depth, dot_run);
}

/// A product's left matrix [lines, depth]. Word (l, i) is at l * line_stride + i * depth_stride.
struct Factor {
  const float* words = nullptr;
  int64_t line_stride = 0;
  int64_t depth_stride = 0;
  int64_t depth = 0;
};

/// out [lines, rows] = out * keep + left × panel [depth, rows], where the rows fill `vectors`
/// vectors, and keep [rows] may be null to overwrite. `lines` may be rounded up to step_lines.
template <class Products, int64_t vectors>
HWY_INLINE void multiply(const Factor left, int64_t lines, const float* panel, const float* keep,
                         float* out, Prefetcher& ahead) {
  constexpr int64_t rows = vectors * lanes;
  // A strip of strip_lines × vectors sums stays in registers.
  constexpr int64_t strip_lines = registers == 32 || vectors == 1 ? step_lines : step_lines / 2;
  for (int64_t first = 0; first < lines; first += strip_lines) {
    if (first % step_lines == 0) ahead.step();
    Vector sums[strip_lines * vectors];
    HWY_UNROLL(32)
    for (Vector& sum : sums) sum = splat(0);

    const float* words = left.words + first * left.line_stride;
    const float* const panel_end = panel + left.depth * rows;
    HWY_UNROLL(depth_unroll)
    for (const float* right = panel; right != panel_end; right += rows) {
      HWY_UNROLL(16)
      for (int64_t line = 0; line < strip_lines; ++line) {
        const Vector word = splat(words[line * left.line_stride]);
        HWY_UNROLL(4)
        for (int64_t v = 0; v < vectors; ++v) {
          Vector& sum = sums[line * vectors + v];
          sum = Products::multiply_add(word, load(right + v * lanes), sum);
        }
      }
      words += left.depth_stride;
    }

    float* const strip = out + first * rows;
    if (keep != nullptr) {
      HWY_UNROLL(32)
      for (int64_t i = 0; i < strip_lines * vectors; ++i) {
        sums[i] = hn::MulAdd(load(strip + i * lanes), load(keep + i % vectors * lanes), sums[i]);
      }
    }
    HWY_UNROLL(32)
    for (int64_t i = 0; i < strip_lines * vectors; ++i) store(sums[i], strip + i * lanes);
  }
}

/// The same for any whole number of vectors, up to a panel.
template <class Products, int64_t vectors = panel_vectors, class... Arguments>
HWY_INLINE void multiply_rows(int64_t rows, Arguments&&... arguments) {
  if constexpr (vectors > 1) {
    if (rows < vectors * lanes) return multiply_rows<Products, vectors - 1>(rows, arguments...);
  }
  multiply<Products, vectors>(arguments...);
}

/// Lines of words, `stride` apart.
struct PackedTile {
  float* words = nullptr;
  int64_t stride = 0;

  PackedTile from_line(int64_t line) const { return {words + line * stride, stride}; }
};

/// scores [keys, rows] = k [keys, depth] × queries [depth, rows]
template <class Products>
HWY_NOINLINE void score_panel(PackedTile k, const float* queries, int64_t depth,
                              const Scores& scores, Prefetcher& ahead) {
  const int64_t rows = scores.rows.size();
  float ones[panel_rows];
  std::fill_n(ones, panel_rows, 1.0F);
  for (int64_t word = 0; word < depth; word += dot_run) {
    multiply_rows<Products>(
        rows, Factor{k.words + word, k.stride, 1, std::min(dot_run, depth - word)},
        scores.keys.size(), queries + word * rows, word == 0 ? nullptr : ones, scores.data, ahead);
  }
}

/// outputs [dims, rows] = outputs * decay + transposed v [keys, dims] × weights [keys, rows]
template <class Products>
HWY_NOINLINE void accumulate_panel(PackedTile v, int64_t dims, const Scores& weights,
                                   const float* decay, float* outputs, Prefetcher& ahead) {
  multiply_rows<Products>(weights.rows.size(),
                          Factor{v.words, 1, v.stride, weights.keys.size() / Products::per_word},
                          dims, weights.data, decay, outputs, ahead);
}

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
