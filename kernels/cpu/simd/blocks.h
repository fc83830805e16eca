// ggml's q8_0 and q4_0, read in place. A row is a run of blocks: an f16 scale, then 32 codes.
#pragma once

#include <bit>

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

/// The same products, on values that are widened and scaled exactly.
struct BlockProducts : FloatProducts {
  static constexpr int64_t along_vectors = block_dims / lanes;

  template <class Element>
  static HWY_INLINE void load_along(const Element* row, int64_t dim, Vector* words) {
    HWY_UNROLL(8)
    for (int64_t i = 0; i < along_vectors; ++i) words[i] = values(at_dim(row, dim), 0, i * lanes);
  }

  template <class Element>
  static HWY_INLINE VectorPair load_across(const Element* const (&rows)[per_word], int64_t dim) {
    const Element* const block = at_dim(rows[0], dim);
    const int64_t first = dim & (block_dims - 2 * lanes);
    return {values(block, first, 0), values(block, first, lanes)};
  }

 private:
  /// A vector of a block's dims, from first + more on. Adding those two carries no bit, and `more`
  /// is a constant, so what depends on `first` is computed once for a loop over keys.
  static HWY_INLINE Vector values(const Q8* block, int64_t first, int64_t more) {
    const auto* const codes = reinterpret_cast<const std::int8_t*>(block) + scale_bytes;
    return hn::ConvertTo(floats, load_integers(codes + first + more)) *
           splat_half<hwy::float16_t>(block);
  }

  /// The block's second half lies in the high nibbles. They stay there, and count a sixteenth.
  static HWY_INLINE Vector values(const Q4* block, int64_t first, int64_t more) {
    constexpr int64_t half = block_dims / 2;
    const int shift = static_cast<int>((first & half) + (more & half)) / 4;
    const auto* const codes = reinterpret_cast<const std::uint8_t*>(block) + scale_bytes;
    const auto nibbles =
        load_integers(codes + (first & (half - 1)) + more % half) & hn::Set(integers, 15 << shift);
    const Vector unit = splat(std::bit_cast<float>((127 - shift) << 23));
    const Vector scale = splat_half<hwy::float16_t>(block);
    return hn::MulAdd(hn::ConvertTo(floats, nibbles), scale * unit, scale * splat(-8));
  }
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
