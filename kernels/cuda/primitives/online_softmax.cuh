#pragma once

#include <cfloat>

#include "kernels/cuda/primitives/warp_matrix.cuh"

namespace attnlab::cuda {

constexpr float log2_e = 1.44269504088896341f;
constexpr float ln_2 = 0.693147180559945309f;

/// Softmax-weighted sums of values for a warp's rows, built up a tile of keys at a time. Scores are
/// in base 2, and -inf hides a key.
template <unsigned Rows, unsigned Dim>
class OnlineSoftmax {
 public:
  using Output = WarpMatrix<Rows, Dim>;
  Output output;

  __device__ OnlineSoftmax() {
#pragma unroll
    for (float& reference : references_) reference = -FLT_MAX;  // finite, so never -inf - -inf
  }

  /// Turns scores into the weights with which their values are to be added to `output`.
  template <unsigned Keys>
  __device__ void weigh(WarpMatrix<Rows, Keys>& scores) {
    follow_peaks(scores, [&](unsigned r, float shrink) { scale_row(r, shrink); });
    exponentiate(scores);
  }

  /// What each row of `output` is still to be multiplied by.
  struct Shrinkage {
    bool any = false;
    float factors[Output::own_rows] = {};
  };

  /// Like `weigh`, but leaves `output` alone, since wgmma may still be adding to it. The caller
  /// then passes the result to shrink_output.
  template <unsigned Keys>
  __device__ Shrinkage weigh_apart_from_output(WarpMatrix<Rows, Keys>& scores) {
    Shrinkage shrinkage;
    follow_peaks(scores, [&](unsigned r, float shrink) {
      shrinkage.any = true;
      shrinkage.factors[r] = shrink;
    });
    exponentiate(scores);
    return shrinkage;
  }

  __device__ void shrink_output(const Shrinkage& shrinkage) {
    if (!shrinkage.any) return;
#pragma unroll
    for (unsigned r = 0; r < own_rows; ++r) scale_row(r, shrinkage.factors[r]);
  }

  /// Normalises this lane's row r and returns its lse. `sink_score` joins only the denominator.
  __device__ float finish_row(unsigned r, float sink_score) {
    const float top = fmaxf(references_[r], sink_score);
    // Not fast_exp2, which would flush a subnormal factor that can still matter.
    const float shrink = exp2f(references_[r] - top);
    const float total = lanes_sum<lanes_per_row>(sums_[r]) * shrink + fast_exp2(sink_score - top);
    scale_row(r, total > 0 ? __fdividef(shrink, total) : 0);
    return (top + __log2f(total)) * ln_2;
  }

 private:
  static constexpr unsigned own_rows = Output::own_rows, lanes_per_row = Output::lanes_per_row;

  /// A row's weights are 2^(score - reference). The reference moves up to the largest score only
  /// when that exceeds it by more than this. Weights stay below 2^8, well inside f16, and nearly
  /// every tile skips the shuffles and the rescaling.
  static constexpr float slack = 8;

  template <unsigned Keys, class ShrinkRow>
  __device__ void follow_peaks(WarpMatrix<Rows, Keys>& scores, ShrinkRow shrink_row) {
    float peaks[own_rows];
    bool ahead = false;
#pragma unroll
    for (unsigned r = 0; r < own_rows; ++r) {
      peaks[r] = scores(r, 0);
      scores.for_row(r, [&](float score, unsigned) { peaks[r] = fmaxf(peaks[r], score); });
      ahead |= peaks[r] - references_[r] > slack;
    }
    if (!__any_sync(all_lanes, ahead)) return;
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

  template <unsigned Keys>
  __device__ void exponentiate(WarpMatrix<Rows, Keys>& scores) {
#pragma unroll
    for (unsigned r = 0; r < own_rows; ++r) {
      float tile_sum = -0.0f;  // unlike 0, adding to this needs no instruction
      scores.for_row(r, [&](float& score, unsigned) {
        score = fast_exp2(score - references_[r]);
        tile_sum += score;
      });
      sums_[r] += tile_sum;
    }
  }

  __device__ void scale_row(unsigned r, float factor) {
    output.for_row(r, [&](float& value, unsigned) { value *= factor; });
  }

  float references_[own_rows];  // the same in the lanes of a row
  float sums_[own_rows] = {};   // of this lane's columns alone
};

}  // namespace attnlab::cuda
