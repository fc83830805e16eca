// Sums across the lanes of vectors.
#pragma once

#include <algorithm>

#include "kernels/cpu/simd/vector.h"

HWY_BEFORE_NAMESPACE();
namespace attnlab::cpu::HWY_NAMESPACE {

/// Adds a vector's halves together until four lanes are left, and stores those.
template <class Tag>
HWY_INLINE void store_folded(Tag tag, hn::Vec<Tag> values, float* to) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    hn::StoreU(values, tag, to);
  } else {
    const hn::Half<Tag> half;
    store_folded(half, LowerHalf(half, values) + UpperHalf(half, values), to);
  }
}

/// In every four lanes: a0 + a2, b0 + b2, a1 + a3, b1 + b3.
template <class V>
HWY_INLINE V add_interleaved(V a, V b) {
  return InterleaveLower(floats, a, b) + InterleaveUpper(floats, a, b);
}

/// The sum of the lanes of each of four vectors, in two steps. Taken at once they are a long chain,
/// which holds up the instructions that follow.
class FourSums {
 public:
  template <class V>
  HWY_INLINE void start(const V* vectors) {
    if constexpr (lanes == 1) {
      for (int i = 0; i < 4; ++i) store(vectors[i], parts_ + i);
    } else {
      store(add_interleaved(vectors[0], vectors[2]), parts_);
      store(add_interleaved(vectors[1], vectors[3]), parts_ + lanes);
    }
  }

  template <class Tag = Floats>
  HWY_INLINE void finish(float* sums) const {
    if constexpr (const Tag tag; lanes == 1) {
      std::copy_n(parts_, 4, sums);
    } else {
      store_folded(tag, add_interleaved(hn::LoadU(tag, parts_), hn::LoadU(tag, parts_ + lanes)),
                   sums);
    }
  }

 private:
  alignas(sizeof(Vector)) float parts_[lanes == 1 ? 4 : 2 * lanes];
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
