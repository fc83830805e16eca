// Decode's two products, Q·K and P·V, between a group of keys of one KV head and up to four of that
// head's rows.
#pragma once

#include <bit>

#include "kernels/cpu/simd/products.h"
#include "kernels/cpu/simd/scores.h"
#include "kernels/cpu/tile_order.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

/// Three lists of keys_per_group addresses: the keys or values to read now, and two of later ones
/// to prefetch. Each cache line that is read prefetches one from each list, which spaces the
/// requests evenly.
template <class Element>
struct KeyGroup {
  /// The dims, in whole blocks, that a cache line can hold.
  static constexpr int64_t line =
      std::bit_floor(64 / sizeof(Element) / packing_of<Element>.elements) *
      packing_of<Element>.dims;
  /// With AVX2, far prefetches cost up to a tenth of the speed on a Zen 3.
  static constexpr bool prefetches_far = registers == 32;

  const Element* const* rows;
  const Element* const* near;  ///< prefetched into the first-level cache
  const Element* const* far;   ///< prefetched into the second-level cache

  HWY_INLINE KeyGroup from(int64_t key) const { return {rows + key, near + key, far + key}; }

  /// Prefetches the cache lines of `count` dims from `dim`.
  template <int64_t count>
  HWY_INLINE void prefetch_dims(int64_t key, int64_t dim) const {
    HWY_UNROLL(4)
    for (int64_t at = 0; at < count; at += line) {
      if (prefetches_far) prefetch(at_dim(far[key], dim + at));
      __builtin_prefetch(at_dim(near[key], dim + at));
    }
  }

  /// The same for a loop that takes `count` dims of every key before it goes on. If a cache line
  /// lasts for several such turns, each turn prefetches that line of a few keys.
  template <int64_t count>
  HWY_INLINE void prefetch_in_turns(int64_t key, std::uint64_t dim) const {
    constexpr int64_t turns = std::clamp<int64_t>(line / count, 1, keys_per_group);
    if (key % turns != 0) return;
    const int64_t turn = dim / count % turns;
    from(turn * (keys_per_group / turns))
        .template prefetch_dims<count>(key / turns, dim - turn * count);
  }
};

/// Rows of Q as words, or of sums of values, each of `width` dims.
struct RowSet {
  float* data = nullptr;
  int64_t width = 0;
};

/// sums [keys, rows] += k · q, lane by lane, over `count` dims from `dim`.
template <class Products, int64_t keys, int64_t rows, int64_t count, class Element>
HWY_INLINE void dot_dims(const KeyGroup<Element>& k, RowSet q, int64_t dim, Vector* sums) {
  constexpr int64_t along = Products::along_vectors;
  constexpr int64_t per_word = Products::per_word;
  const float* const words = q.data + dim / per_word;
  HWY_UNROLL(4)
  for (int64_t key = 0; key < keys; ++key) k.template prefetch_dims<count>(key, dim);
  HWY_UNROLL(8)
  for (int64_t word = 0; word < count / per_word; word += along * lanes) {
    Vector k_words[keys][along];
    HWY_UNROLL(4)
    for (int64_t key = 0; key < keys; ++key)
      Products::load_along(k.rows[key], dim + word * per_word, k_words[key]);
    HWY_UNROLL(32)
    for (int64_t i = 0; i < along * rows; ++i) {
      const int64_t row = i % rows;
      const Vector q_words =
          load_once(words + row * (q.width / per_word) + word + i / rows * lanes);
      HWY_UNROLL(4)
      for (int64_t key = 0; key < keys; ++key) {
        Vector& sum = sums[key * rows + row];
        sum = Products::multiply_add(q_words, k_words[key][i / rows], sum);
      }
    }
  }
}

/// dots [keys, rows] = k · q, over some of their dims.
template <class Products, int64_t keys, int64_t rows, class Element>
HWY_INLINE void dot_keys(const KeyGroup<Element>& k, RowSet q, Span dims, float* dots) {
  constexpr int64_t step = dim_step<Products>;
  constexpr int64_t line = std::max(KeyGroup<Element>::line, step);
  Vector sums[keys * rows];
  HWY_UNROLL(16)
  for (Vector& sum : sums) sum = splat(0);
  int64_t dim = dims.begin;
  for (; dim + line <= dims.end; dim += line) dot_dims<Products, keys, rows, line>(k, q, dim, sums);
  for (; line > step && dim < dims.end; dim += step)
    dot_dims<Products, keys, rows, step>(k, q, dim, sums);
  HWY_UNROLL(4)
  for (int64_t i = 0; i < keys * rows; i += 4) sum_four(sums + i, dots + i);
}

/// As score_group, over some of the dims.
template <class Products, int64_t rows, class Element>
HWY_NOINLINE void score_dims(const KeyGroup<Element>& group, RowSet q, Span dims,
                             const Column& column) {
  constexpr int64_t keys_at_once = 4 * rows < registers ? 4 : 2;
  // Copies, which the compiler can keep in registers.
  const KeyGroup<Element> k = group;
  const Column scores = column;
  for (int64_t first = 0; first < keys_per_group; first += keys_at_once) {
    float dots[keys_at_once * rows];
    dot_keys<Products, keys_at_once, rows>(k.from(first), q, dims, dots);
    HWY_UNROLL(4)
    for (int64_t key = 0; key < keys_at_once; ++key) {
      std::memcpy(scores[first + key], dots + key * rows, rows * sizeof(float));
    }
  }
}

/// scores[key][row] = q[row] · k[key]
template <class Products, int64_t rows, class Element>
HWY_INLINE void score_group(const KeyGroup<Element>& k, RowSet q, const Column& scores) {
  constexpr int64_t run = dot_run * lanes * Products::per_word;
  score_dims<Products, rows>(k, q, {0, std::min(run, q.width)}, scores);
  for (int64_t dim = run; dim < q.width; dim += run) {
    float more[keys_per_group * rows];
    score_dims<Products, rows>(k, q, {dim, std::min(dim + run, q.width)}, {more, rows});
    for (int64_t i = 0; i < keys_per_group * rows; ++i) scores[i / rows][i % rows] += more[i];
  }
}

/// As accumulate_group, for `vectors` vectors of dims from `dim`, with weights [words, rows].
template <class Products, int64_t rows, int64_t vectors, class Element>
HWY_INLINE void accumulate_dims(const KeyGroup<Element>& v, const float* weights, RowSet out,
                                int64_t dim) {
  constexpr int64_t per_word = Products::per_word;
  // Or the compiler would broadcast all the weights outside the caller's loop, and spill them.
  asm volatile("" : "+r"(weights) : : "memory");
  Vector sums[rows * vectors];
  HWY_UNROLL(16)
  for (Vector& sum : sums) sum = splat(0);
  HWY_UNROLL(8)
  for (int64_t word = 0; word < keys_per_group / per_word; ++word) {
    HWY_UNROLL(2)
    for (int64_t i = 0; i < per_word; ++i)
      v.template prefetch_in_turns<vectors * lanes>(word * per_word + i, dim);
    HWY_UNROLL(2)
    for (int64_t vector = 0; vector < vectors; vector += 2) {
      const VectorPair values = load_across<Products>(v.rows, word, dim + vector * lanes);
      HWY_UNROLL(4)
      for (int64_t row = 0; row < rows; ++row) {
        const Vector weight = splat(weights[word * rows + row]);
        Vector* const pair = sums + row * vectors + vector;
        pair[0] = Products::multiply_add(weight, values.low, pair[0]);
        pair[1] = Products::multiply_add(weight, values.high, pair[1]);
      }
    }
  }
  HWY_UNROLL(16)
  for (int64_t i = 0; i < rows * vectors; ++i) {
    float* const at = out.data + i / vectors * out.width + dim + i % vectors * lanes;
    store(load(at) + sums[i], at);
  }
}

/// out[row] += Σ column[word][row] * v[word]
template <class Products, int64_t rows, class Element>
HWY_NOINLINE void accumulate_group(const KeyGroup<Element>& group, const Column& column,
                                   RowSet out) {
  constexpr int64_t words = keys_per_group / Products::per_word;
  const KeyGroup<Element> v = group;
  float weights[words * rows];
  HWY_UNROLL(8)
  for (int64_t word = 0; word < words; ++word)
    std::memcpy(weights + word * rows, column[word], rows * sizeof(float));

  if constexpr (constexpr int64_t dims = packing_of<Element>.dims; dims > 1) {
    // A block's scale multiplies its few weights, and not its many values.
    for (int64_t block = 0; block < out.width / dims; ++block) {
      float scaled[words * rows];
      HWY_UNROLL(8)
      for (int64_t i = 0; i < words * rows; i += rows)
        multiply_few<rows>(
            weights + i, hn::GetLane(Products::scale(v.rows[i / rows], block * dims)), scaled + i);
      HWY_UNROLL(2)
      for (int64_t dim = 0; dim < dims; dim += 2 * lanes)
        accumulate_dims<Products, rows, 2>(v, scaled, out, block * dims + dim);
    }
  } else {
    int64_t dim = 0;
    for (; registers == 32 && dim + 4 * lanes <= out.width; dim += 4 * lanes)
      accumulate_dims<Products, rows, 4>(v, weights, out, dim);
    for (; dim < out.width; dim += 2 * lanes)
      accumulate_dims<Products, rows, 2>(v, weights, out, dim);
  }
}

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
