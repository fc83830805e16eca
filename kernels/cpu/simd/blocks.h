// ggml's q8_0 and q4_0, read in place. A row is a run of blocks: an f16 scale, then 32 codes.
#pragma once

#include "kernels/cpu/simd/codes.h"
#include "kernels/cpu/simd/products.h"
#include "kernels/cpu/targets.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

/// A byte of such a row.
enum class Q8 : std::uint8_t {};
enum class Q4 : std::uint8_t {};

inline constexpr int64_t scale_bytes = 2;
template <>
inline constexpr Packing packing_of<Q8>{block_dims, scale_bytes + block_dims};
template <>
inline constexpr Packing packing_of<Q4>{block_dims, scale_bytes + block_dims / 2};

/// The same products, on codes that are widened exactly.
struct BlockProducts : FloatProducts {
  static constexpr int64_t along_vectors = block_dims / lanes;

  /// Of the block that holds `dim`.
  template <class Element>
  static HWY_INLINE Vector scale(const Element* row, int64_t dim) {
    return splat_half<hwy::float16_t>(at_dim(row, dim));
  }

  template <class Element>
  static HWY_INLINE void load_along(const Element* row, int64_t dim, Vector* words) {
    HWY_UNROLL(8)
    for (int64_t i = 0; i < along_vectors; ++i)
      words[i] = scaled(at_dim(row, dim), i * lanes, scale(row, dim));
  }

  /// Leaves out scale(), which the caller must apply. Prefill packs V with load_along instead.
  template <class Element>
  static HWY_INLINE VectorPair load_across(const Element* const (&rows)[per_word], int64_t dim) {
    const Element* const block = at_dim(rows[0], dim);
    const int64_t first = dim & (block_dims - 2 * lanes);
    return {levels(block, first), levels(block, first + lanes)};
  }

 private:
  /// A vector of a block's integers, from its dim `first` on.
  static HWY_INLINE Vector levels(const Q8* block, int64_t first) {
    const auto* const codes = reinterpret_cast<const std::int8_t*>(block) + scale_bytes;
    return hn::ConvertTo(floats, load_integers(codes + first));
  }
  static HWY_INLINE Vector levels(const Q4* block, int64_t first) {
    return nibbles(block, first) - splat(8);
  }

  static HWY_INLINE Vector scaled(const Q8* block, int64_t first, Vector scale) {
    return levels(block, first) * scale;
  }
  static HWY_INLINE Vector scaled(const Q4* block, int64_t first, Vector scale) {
    return hn::MulAdd(nibbles(block, first), scale, scale * splat(-8));
  }

  /// The block's second half lies in the high ones.
  static HWY_INLINE Vector nibbles(const Q4* block, int64_t first) {
    constexpr int64_t half = block_dims / 2;
    const auto* const codes = reinterpret_cast<const std::uint8_t*>(block) + scale_bytes;
    const auto both = load_integers(codes + (first & (half - 1)));
    return hn::ConvertTo(floats,
                         first < half ? both & hn::Set(integers, 15) : hn::ShiftRight<4>(both));
  }
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
