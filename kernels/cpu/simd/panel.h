// Prefill's two matrix products. A panel is a matrix [lines, panel_rows] of words: a task's rows
// lie across the lanes, and words of K and V are broadcast, so neither K nor V is ever transposed.
#pragma once

#include "kernels/cpu/simd/products.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

// A strip of strip_lines × panel_vectors sums stays in registers.
inline constexpr int64_t panel_vectors = registers == 32 ? 2 : 3;
inline constexpr int64_t strip_lines = registers == 32 ? 8 : 4;
inline constexpr int64_t panel_rows = panel_vectors * lanes;
/// With 16 registers a strip is small, and its loop's overhead would show unless it is unrolled.
inline constexpr int depth_unroll = registers == 32 ? 1 : 4;

/// A product's left matrix [lines, depth]. Word (l, i) is at l * line_stride + i * depth_stride.
struct Factor {
  const float* words = nullptr;
  int64_t line_stride = 0;
  int64_t depth_stride = 0;
  int64_t depth = 0;
};

/// out [lines, panel_rows] = out * keep + left × panel [depth, panel_rows], where keep [panel_rows]
/// may be null to overwrite. `lines` is rounded up to strip_lines.
template <class Products>
HWY_INLINE void multiply(const Factor& left, int64_t lines, const float* panel, const float* keep,
                         float* out) {
  for (int64_t first = 0; first < lines; first += strip_lines) {
    Vector sums[strip_lines * panel_vectors];
    HWY_UNROLL(32)
    for (Vector& sum : sums) sum = splat(0);

    const float* words = left.words + first * left.line_stride;
    const float* const panel_end = panel + left.depth * panel_rows;
    HWY_UNROLL(depth_unroll)
    for (const float* right = panel; right != panel_end; right += panel_rows) {
      HWY_UNROLL(16)
      for (int64_t line = 0; line < strip_lines; ++line) {
        const Vector word = splat(words[line * left.line_stride]);
        HWY_UNROLL(4)
        for (int64_t v = 0; v < panel_vectors; ++v) {
          Vector& sum = sums[line * panel_vectors + v];
          sum = Products::multiply_add(word, load(right + v * lanes), sum);
        }
      }
      words += left.depth_stride;
    }

    float* const strip = out + first * panel_rows;
    if (keep != nullptr) {
      HWY_UNROLL(32)
      for (int64_t i = 0; i < strip_lines * panel_vectors; ++i) {
        sums[i] =
            hn::MulAdd(load(strip + i * lanes), load(keep + i % panel_vectors * lanes), sums[i]);
      }
    }
    HWY_UNROLL(32)
    for (int64_t i = 0; i < strip_lines * panel_vectors; ++i) store(sums[i], strip + i * lanes);
  }
}

/// Lines of words, `stride` apart.
struct PackedTile {
  float* words = nullptr;
  int64_t stride = 0;

  PackedTile from_line(int64_t line) const { return {words + line * stride, stride}; }
};

/// scores [keys, panel_rows] = k [keys, depth] × queries [depth, panel_rows]
template <class Products>
HWY_NOINLINE void score_panel(PackedTile k, int64_t keys, const float* queries, int64_t depth,
                              float* scores) {
  float ones[panel_rows];
  std::fill_n(ones, panel_rows, 1.0F);
  for (int64_t word = 0; word < depth; word += dot_run) {
    multiply<Products>({k.words + word, k.stride, 1, std::min(dot_run, depth - word)}, keys,
                       queries + word * panel_rows, word == 0 ? nullptr : ones, scores);
  }
}

/// outputs [dims, panel_rows] = outputs * decay + transposed v [depth, dims] × weights [depth,
/// panel_rows]
template <class Products>
HWY_NOINLINE void accumulate_panel(PackedTile v, int64_t dims, const float* weights, int64_t depth,
                                   const float* decay, float* outputs) {
  multiply<Products>({v.words, 1, v.stride, depth}, dims, weights, decay, outputs);
}

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
