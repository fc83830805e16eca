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
      std::copy_n(vectors, 4, parts_);
    } else {
      parts_[0] = add_interleaved(vectors[0], vectors[2]);
      parts_[1] = add_interleaved(vectors[1], vectors[3]);
    }
  }

  template <class Tag = Floats>
  HWY_INLINE void finish(float* sums) const {
    if constexpr (lanes == 1) {
      for (int i = 0; i < 4; ++i) store(parts_[i], sums + i);
    } else {
      store_folded(Tag(), add_interleaved<hn::Vec<Tag>>(parts_[0], parts_[1]), sums);
    }
  }

 private:
  Vector parts_[lanes == 1 ? 4 : 2];
};

}  // namespace attnlab::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
