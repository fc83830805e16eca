// Decode's two products, Q·K and P·V, between a group of 16 keys of one KV head and up to four of
// that head's rows.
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

  const Element* const* rows;
  const Element* const* near;  ///< prefetched into the first-level cache
  const Element* const* far;   ///< prefetched into the second-level cache

  /// The lists from `key` on. The empty asm makes the compiler reload the prefetch addresses at
  /// each use. It would otherwise hoist them out of the loop, and run out of registers.
  HWY_INLINE KeyGroup afresh_from(int64_t key) const {
    KeyGroup rest{rows + key, near + key, far + key};
    asm volatile("" : "+r"(rest.near), "+r"(rest.far));
    return rest;
  }

  /// Prefetches the cache lines that start within `count` dims from `dim`. `dim` is a multiple of
  /// `count`.
  template <int64_t count>
  HWY_INLINE void prefetch_dims(int64_t key, int64_t dim) const {
    if (count < line && dim % line != 0) return;
    HWY_UNROLL(4)
    for (int64_t at = 0; at < count; at += line) {
      prefetch(at_dim(far[key], dim + at));
      __builtin_prefetch(at_dim(near[key], dim + at));
    }
  }
};

/// Rows of Q as words, or of the output, each of `width` dims.
struct RowSet {
  float* data = nullptr;
  int64_t width = 0;
};

/// dots [keys, rows] = k · q, over some of their dims.
template <class Products, int64_t keys, int64_t rows, class Element>
HWY_INLINE void dot_keys(const KeyGroup<Element>& k, int64_t first_key, RowSet q, Span dims,
                         float* dots) {
  constexpr int64_t along = Products::along_vectors;
  constexpr int64_t dims_at_once = along * lanes * Products::per_word;
  const int64_t q_stride = q.width / Products::per_word;
  const float* q_words = q.data + dims.begin / Products::per_word;
  Vector sums[keys * rows];
  HWY_UNROLL(16)
  for (Vector& sum : sums) sum = splat(0);
  int64_t dim = dims.begin;
  do {
    const KeyGroup<Element> ahead = k.afresh_from(first_key);
    HWY_UNROLL(4)
    for (int64_t key = 0; key < keys; ++key) ahead.template prefetch_dims<dims_at_once>(key, dim);
    HWY_UNROLL(4)
    for (int64_t key = 0; key < keys; ++key) {
      Vector k_words[along];
      Products::load_along(k.rows[first_key + key], dim, k_words);
      HWY_UNROLL(32)
      for (int64_t i = 0; i < along * rows; ++i) {
        const int64_t row = i % rows;
        Vector& sum = sums[key * rows + row];
        sum = Products::multiply_add(load(q_words + row * q_stride + i / rows * lanes),
                                     k_words[i / rows], sum);
      }
    }
    q_words += along * lanes;
    dim += dims_at_once;
  } while (dim < dims.end);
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
    dot_keys<Products, keys_at_once, rows>(k, first, q, dims, dots);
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

/// As accumulate_group, for `vectors` vectors of dims from `dim`.
template <class Products, int64_t rows, int64_t vectors, class Element>
HWY_INLINE void accumulate_dims(const KeyGroup<Element> v, const Column weights, const float* keep,
                                RowSet out, int64_t dim) {
  constexpr int64_t per_word = Products::per_word;
  Vector sums[rows * vectors];
  HWY_UNROLL(16)
  for (Vector& sum : sums) sum = splat(0);
  HWY_UNROLL(1)
  for (int64_t word = 0; word < keys_per_group / per_word; ++word) {
    HWY_UNROLL(2)
    for (int64_t i = 0; i < per_word; ++i) {
      v.template prefetch_dims<vectors * lanes>(word * per_word + i, dim);
    }
    HWY_UNROLL(2)
    for (int64_t vector = 0; vector < vectors; vector += 2) {
      const VectorPair values = load_across<Products>(v.rows, word, dim + vector * lanes);
      HWY_UNROLL(4)
      for (int64_t row = 0; row < rows; ++row) {
        const Vector weight = splat(weights[word][row]);
        Vector* const pair = sums + row * vectors + vector;
        pair[0] = Products::multiply_add(weight, values.low, pair[0]);
        pair[1] = Products::multiply_add(weight, values.high, pair[1]);
      }
    }
  }
  HWY_UNROLL(4)
  for (int64_t row = 0; row < rows; ++row) {
    const Vector kept = splat(keep[row]);
    HWY_UNROLL(4)
    for (int64_t vector = 0; vector < vectors; ++vector) {
      float* const at = out.data + row * out.width + dim + vector * lanes;
      store(hn::MulAdd(load(at), kept, sums[row * vectors + vector]), at);
    }
  }
}

/// out[row] = out[row] * keep[row] + Σ weights[word][row] * v[word]
template <class Products, int64_t rows, class Element>
HWY_NOINLINE void accumulate_group(const KeyGroup<Element>& v, const Column& weights,
                                   const float* keep, RowSet out) {
  int64_t dim = 0;
  if constexpr (registers == 32) {
    for (; dim + 4 * lanes <= out.width; dim += 4 * lanes) {
      accumulate_dims<Products, rows, 4>(v, weights, keep, out, dim);
    }
  }
  for (; dim < out.width; dim += 2 * lanes) {
    accumulate_dims<Products, rows, 2>(v, weights, keep, out, dim);
  }
}

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
