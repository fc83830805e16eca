#pragma once

#include <cfloat>

#include "kernels/cuda/primitives/warp_matrix.cuh"

namespace attnlab::cuda {

constexpr float log2_e = 1.44269504088896341f;
constexpr float ln_2 = 0.693147180559945309f;

/// The softmax of a warp's rows, built up a tile of keys at a time. -inf hides a key.
template <unsigned Rows>
class OnlineSoftmax {
 public:
  __device__ OnlineSoftmax() {
#pragma unroll
    for (float& reference : references_) reference = -FLT_MAX;  // finite, so never -inf - -inf
  }

  /// Turns scores, which a positive `factor` brings to base 2, into the weights of their values.
  /// shrink_row(r, shrink) is told where the sums so far must be multiplied.
  template <unsigned Keys, class ShrinkRow>
  __device__ void weigh(WarpMatrix<Rows, Keys>& scores, float factor, ShrinkRow shrink_row) {
    float peaks[own_rows], factors[own_rows];
    bool is_rare = false;
#pragma unroll
    for (unsigned r = 0; r < own_rows; ++r) {
      peaks[r] = scores(r, 0);
      scores.for_row(r, [&](float score, unsigned) { peaks[r] = fmaxf(peaks[r], score); });
      peaks[r] = __fmul_rn(peaks[r], factor);
      factors[r] = factor;
      is_rare |= (peaks[r] - references_[r] > slack) | is_huge(r);
    }
    if (__any_sync(all_lanes, is_rare)) {
      follow(peaks, shrink_row);
      round_huge_scores(scores, factors);
    }
#pragma unroll
    for (unsigned r = 0; r < own_rows; ++r) {
      float tile_sum = -0.0f;  // unlike 0, adding to this needs no instruction
      scores.for_row(r, [&](float& score, unsigned) {
        score = fast_exp2(fmaf(score, factors[r], -references_[r]));
        tile_sum += score;
      });
      sums_[r] += tile_sum;
    }
  }

  struct Total {
    float factor;  // that normalises the row's sums
    float lse;     // in base 2
  };

  /// Of this lane's row r. `sink_score` joins only the denominator.
  __device__ Total finish_row(unsigned r, float sink_score) const {
    const float top = fmaxf(references_[r], sink_score);
    // Not fast_exp2, which would flush a subnormal factor that can still matter.
    const float shrink = exp2f(references_[r] - top);
    const float total = lanes_sum<lanes_per_row>(sums_[r]) * shrink + fast_exp2(sink_score - top);
    return {total > 0 ? __fdividef(shrink, total) : 0, top + __log2f(total)};
  }

 private:
  static constexpr unsigned own_rows = Rows / 8, lanes_per_row = 4;

  /// A row's weights are 2^(score - reference). The reference moves up to the largest score only
  /// when that exceeds it by more than this. Weights stay below 2^8, well inside f16, and nearly
  /// every tile skips the shuffles and the rescaling.
  static constexpr float slack = 8;

  template <class ShrinkRow>
  __device__ void follow(const float (&peaks)[own_rows], ShrinkRow shrink_row) {
#pragma unroll
    for (unsigned r = 0; r < own_rows; ++r) {
      const float peak = lanes_max<lanes_per_row>(peaks[r]);
      const float reference = peak - references_[r] > slack ? peak : references_[r];
      const float shrink = fast_exp2(references_[r] - reference);
      references_[r] = reference;
      sums_[r] *= shrink;
      shrink_row(r, shrink);
    }
  }

  __device__ bool is_huge(unsigned r) const { return fabsf(references_[r]) > 4096; }

  /// A reference is a rounded product, while the fused exponent takes the exact one. In a row of
  /// huge scores the two differ by enough to overflow a weight, so its products are rounded first.
  template <unsigned Keys>
  __device__ void round_huge_scores(WarpMatrix<Rows, Keys>& scores, float (&factors)[own_rows]) {
    bool any = false;
#pragma unroll
    for (unsigned r = 0; r < own_rows; ++r) any |= is_huge(r);
    if (!__any_sync(all_lanes, any)) return;
#pragma unroll
    for (unsigned r = 0; r < own_rows; ++r) {
      const float now = is_huge(r) ? factors[r] : 1;
      scores.for_row(r, [&](float& score, unsigned) { score = __fmul_rn(score, now); });
      if (is_huge(r)) factors[r] = 1;
    }
  }

  float references_[own_rows];  // the same in the lanes of a row
  float sums_[own_rows] = {};   // of this lane's columns alone
};

}  // namespace attnlab::cuda
