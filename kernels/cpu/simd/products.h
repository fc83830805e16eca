// The arithmetic behind Q·K and P·V. A Products type multiplies 32-bit words, kept in floats, and
// sums in float32. A word holds `per_word` neighbours along the axis that is summed over: dims in
// Q·K, keys in P·V.
#pragma once

#include <algorithm>

#include "kernels/cpu/simd/math.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

/// Q·K is summed in runs of this many terms to a lane. If the terms are alike, the rounding errors
/// of a longer run could pass the bound.
inline constexpr int64_t dot_run = 64;

/// A row has `elements` for every so many dims.
struct Packing {
  int64_t dims = 1;
  int64_t elements = 1;
};
template <class Element>
inline constexpr Packing packing_of{};

/// Where a dim of a row lies, or the block that holds it.
template <class Element>
HWY_INLINE const Element* at_dim(const Element* row, int64_t dim) {
  return row +
         static_cast<std::uint64_t>(dim) / packing_of<Element>.dims * packing_of<Element>.elements;
}

/// Of a row with so many dims.
template <class Element>
constexpr int64_t row_bytes(int64_t dims) {
  return dims / packing_of<Element>.dims * packing_of<Element>.elements * sizeof(Element);
}

/// 2 * lanes consecutive words.
struct VectorPair {
  Vector low;
  Vector high;
};

/// A word is one element, widened to float32.
struct FloatProducts {
  using Query = float;
  static constexpr int64_t per_word = 1;
  static constexpr int64_t along_vectors = 1;
  /// In prefill. If the terms are alike, the rounding errors of a longer sum could pass the bound
  /// for float32.
  static constexpr int64_t tile_keys = 64;

  static HWY_INLINE Vector multiply_add(Vector a, Vector b, Vector sum) {
    return hn::MulAdd(a, b, sum);
  }

  /// For Q·K: `along_vectors` vectors of words, from a row's dims from `dim` on.
  template <class Element>
  static HWY_INLINE void load_along(const Element* row, int64_t dim, Vector* words) {
    words[0] = load(row + dim);
  }

  /// For P·V: a word for each of 2 * lanes dims, holding that dim of `per_word` rows.
  template <class Element>
  static HWY_INLINE VectorPair load_across(const Element* const (&rows)[per_word], int64_t dim) {
    return {load(rows[0] + dim), load(rows[0] + dim + lanes)};
  }

  static HWY_INLINE Vector weight(Vector exponent) { return power_of_two(exponent); }

  static HWY_INLINE Vector to_words(const Vector* weights) { return weights[0]; }
};

/// Products::load_across, from `dim` on, for the `per_word` rows that start at word * per_word.
template <class Products, class RowList>
HWY_INLINE VectorPair load_across(const RowList& rows, int64_t word, int64_t dim) {
  std::decay_t<decltype(rows[0])> starts[Products::per_word];
  HWY_UNROLL(2)
  for (int64_t i = 0; i < Products::per_word; ++i) {
    starts[i] = rows[word * Products::per_word + i];
  }
  return Products::load_across(starts, dim);
}

/// Rows of Q, K, V and the output are padded to multiples of this.
template <class Products>
inline constexpr int64_t dim_step =
    std::max<int64_t>({2 * lanes, Products::along_vectors* lanes* Products::per_word, 8});

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
