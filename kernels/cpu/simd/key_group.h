// Decode's two products, Q·K and P·V, between a group of keys of one KV head and up to four of that
// head's rows.
#pragma once

#include <bit>

#include "kernels/cpu/simd/lane_sums.h"
#include "kernels/cpu/simd/row_sets.h"
#include "kernels/cpu/simd/rows.h"
#include "kernels/cpu/simd/scores.h"
#include "kernels/cpu/tile_order.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

/// The compiler must take the result as it is, and cannot derive addresses from anything earlier.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

/// Three groups of keys or values: one to read now, and two later ones to prefetch. Each cache line
/// that is read prefetches one from each of those, which spaces the requests evenly.
template <class Element>
struct KeyGroup {
  /// The dims, in whole blocks, that a cache line can hold.
  static constexpr int64_t line =
      std::bit_floor(64 / sizeof(Element) / packing_of<Element>.elements) *
      packing_of<Element>.dims;
  /// With AVX2, far prefetches cost up to a tenth of the speed on a Zen 3.
  static constexpr bool prefetches_far = registers == 32;

  Rows<Element> rows;
  Rows<Element> near;  ///< prefetched into the first-level cache
  Rows<Element> far;   ///< prefetched into the second-level cache

  HWY_INLINE KeyGroup from(int64_t key) const {
    return {rows.from(key), near.from(key), far.from(key)};
  }

  /// `dim` starts a block.
  HWY_INLINE KeyGroup from_dim(int64_t dim) const {
    KeyGroup moved = *this;
    moved.rows.base = opaque(at_dim(rows.base, dim));
    moved.near.base = opaque(at_dim(near.base, dim));
    moved.far.base = opaque(at_dim(far.base, dim));
    return moved;
  }

  /// Prefetches the cache lines of a key's first `count` dims.
  template <int64_t count>
  HWY_INLINE void prefetch_dims(int64_t key) const {
    HWY_UNROLL(4)
    for (int64_t dim = 0; dim < count; dim += line) {
      if (prefetches_far) prefetch(at_dim(far[key], dim));
      __builtin_prefetch(at_dim(near[key], dim));
    }
  }
};

/// sums [keys, rows] += k · q, lane by lane, over their first `count` dims.
template <class Products, int64_t keys, int64_t count, int64_t rows, class Element>
HWY_INLINE void dot_dims(const KeyGroup<Element>& k, RowSet<rows> q, Vector* sums) {
  constexpr int64_t along = Products::along_vectors;
  constexpr int64_t per_word = Products::per_word;
  HWY_UNROLL(4)
  for (int64_t key = 0; key < keys; ++key) k.template prefetch_dims<count>(key);
  HWY_UNROLL(8)
  for (int64_t word = 0; word < count / per_word; word += along * lanes) {
    Vector k_words[keys][along];
    HWY_UNROLL(4)
    for (int64_t key = 0; key < keys; ++key)
      Products::load_along(k.rows[key], word * per_word, k_words[key]);
    HWY_UNROLL(32)
    for (int64_t i = 0; i < along * rows; ++i) {
      const int64_t row = i % rows;
      const Vector q_words = load_once(q.at(row, word + i / rows * lanes));
      HWY_UNROLL(4)
      for (int64_t key = 0; key < keys; ++key) {
        Vector& sum = sums[key * rows + row];
        sum = Products::multiply_add(q_words, k_words[key][i / rows], sum);
      }
    }
  }
}

/// Starts the sums of k · q [keys, rows], over some of their dims.
template <class Products, int64_t keys, int64_t rows, class Element>
HWY_INLINE void dot_keys(const KeyGroup<Element>& k, RowSet<rows> q, Span dims, FourSums* dots) {
  constexpr int64_t step = dim_step<Products>;
  constexpr int64_t line = std::max(KeyGroup<Element>::line, step);
  Vector sums[keys * rows];
  HWY_UNROLL(16)
  for (Vector& sum : sums) sum = splat(0);
  int64_t dim = dims.begin;
  for (; dim + line <= dims.end; dim += line)
    dot_dims<Products, keys, line>(k.from_dim(dim), q.from(dim / Products::per_word), sums);
  for (; line > step && dim < dims.end; dim += step)
    dot_dims<Products, keys, step>(k.from_dim(dim), q.from(dim / Products::per_word), sums);
  HWY_UNROLL(4)
  for (int64_t i = 0; i < keys * rows; i += 4) dots[i / 4].start(sums + i);
}

/// As score_group, over some of the dims.
template <class Products, int64_t rows, class Element>
HWY_NOINLINE void score_dims(const KeyGroup<Element>& group, RowSet<rows> q, Span dims,
                             const Column& column) {
  constexpr int64_t keys_at_once = 4 * rows < registers ? 4 : 2;
  // Copies, which the compiler can keep in registers.
  const KeyGroup<Element> k = group;
  const Column scores = column;
  FourSums dots[keys_per_group * rows / 4];
  for (int64_t first = 0; first < keys_per_group; first += keys_at_once)
    dot_keys<Products, keys_at_once>(k.from(first), q, dims, dots + first * rows / 4);
  HWY_UNROLL(8)
  for (int64_t first = 0; first < keys_per_group; first += 4 / rows) {
    float four[4];
    dots[first * rows / 4].finish(four);
    HWY_UNROLL(4)
    for (int64_t key = 0; key < 4 / rows; ++key)
      std::memcpy(scores[first + key], four + key * rows, rows * sizeof(float));
  }
}

/// scores[key][row] = q[row] · k[key], over `width` dims.
template <class Products, int64_t rows, class Element>
HWY_INLINE void score_group(const KeyGroup<Element>& k, RowSet<rows> q, int64_t width,
                            const Column& scores) {
  constexpr int64_t run = dot_run * lanes * Products::per_word;
  score_dims<Products>(k, q, {0, std::min(run, width)}, scores);
  for (int64_t dim = run; dim < width; dim += run) {
    float more[keys_per_group * rows];
    score_dims<Products>(k, q, {dim, std::min(dim + run, width)}, {more, rows});
    for (int64_t i = 0; i < keys_per_group * rows; ++i) scores[i / rows][i % rows] += more[i];
  }
}

/// The sums of four rows then take half of the registers.
inline constexpr int64_t most_turn_vectors = registers / 8;

/// As accumulate_group, for one of the turns that take the first `count` dims, `vectors` vectors at
/// a time. Each turn prefetches all those dims of a few keys.
template <class Products, int64_t count, int64_t vectors, int64_t rows, class Element>
HWY_INLINE void accumulate_turn(const KeyGroup<Element>& v, Column weights, RowSet<rows> out,
                                int64_t turn) {
  constexpr int64_t per_word = Products::per_word;
  constexpr int64_t turns = count / (vectors * lanes);
  const int64_t dim = turn * vectors * lanes;
  Vector sums[rows * vectors];
  HWY_UNROLL(16)
  for (Vector& sum : sums) sum = splat(0);
  HWY_UNROLL(8)
  for (int64_t word = 0; word < keys_per_group / per_word; ++word) {
    // Or the compiler would broadcast all the weights outside the caller's loop, and spill them.
    asm volatile("" : "+r"(weights.data) : : "memory");
    HWY_UNROLL(2)
    for (int64_t key = word * per_word; key < (word + 1) * per_word; ++key)
      if (key % turns == turn) v.template prefetch_dims<count>(key);
    HWY_UNROLL(2)
    for (int64_t vector = 0; vector < vectors; vector += 2) {
      const VectorPair values = load_across<Products>(v.rows, word, dim + vector * lanes);
      HWY_UNROLL(4)
      for (int64_t row = 0; row < rows; ++row) {
        const Vector weight = splat(weights.data[row]);
        Vector* const pair = sums + row * vectors + vector;
        pair[0] = Products::multiply_add(weight, values.low, pair[0]);
        pair[1] = Products::multiply_add(weight, values.high, pair[1]);
      }
    }
    weights.data += weights.stride;
  }
  HWY_UNROLL(16)
  for (int64_t i = 0; i < rows * vectors; ++i) {
    float* const at = out.at(i / vectors, dim + i % vectors * lanes);
    store(load(at) + sums[i], at);
  }
}

/// Writes the weights [keys, rows] for the block at `dim`: its scale multiplies those few, and not
/// its many values.
template <class Products, int64_t rows, class Element>
HWY_INLINE void scale_weights(const Rows<Element>& v, int64_t dim, Column weights, float* to) {
  HWY_UNROLL(8)
  for (int64_t key = 0; key < keys_per_group; ++key)
    multiply_few<rows>(weights[key], hn::GetLane(Products::scale(v[key], dim)), to + key * rows);
}

/// As accumulate_group, for the first `count` dims.
template <class Products, int64_t count, int64_t rows, class Element>
HWY_INLINE void accumulate_dims(const KeyGroup<Element>& v, Column weights, RowSet<rows> out) {
  constexpr int64_t block = packing_of<Element>.dims;
  constexpr int64_t vectors = block > 1 ? 2 : std::min(most_turn_vectors, count / lanes);
  constexpr int64_t turn_dims = vectors * lanes;
  float scaled[keys_per_group * rows];
  HWY_UNROLL(4)
  for (int64_t dim = 0; dim < count; dim += turn_dims) {
    if constexpr (block > 1) {
      if (dim % block == 0) scale_weights<Products, rows>(v.rows, dim, weights, scaled);
    }
    accumulate_turn<Products, count, vectors>(v, block > 1 ? Column{scaled, rows} : weights, out,
                                              dim / turn_dims);
  }
}

/// out[row] += Σ column[word][row] * v[word], over `width` dims.
template <class Products, int64_t rows, class Element>
HWY_NOINLINE void accumulate_group(const KeyGroup<Element>& group, const Column& column,
                                   RowSet<rows> out, int64_t width) {
  constexpr int64_t step = dim_step<Products>;
  constexpr int64_t line = std::max({KeyGroup<Element>::line, step, most_turn_vectors * lanes});
  const KeyGroup<Element> v = group;
  const Column weights = column;
  int64_t dim = 0;
  for (; dim + line <= width; dim += line)
    accumulate_dims<Products, line>(v.from_dim(dim), weights, out.from(dim));
  for (; line > step && dim < width; dim += step)
    accumulate_dims<Products, step>(v.from_dim(dim), weights, out.from(dim));
}

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
