#pragma once

#include <cfloat>

#include "kernels/cuda/primitives/warp.cuh"

namespace attnlab::cuda {

/// One row's results over disjoint sets of keys.
template <class T>
struct RowParts {
  const T* out;
  const float* lse;
  int64_t out_stride, lse_stride;  // from a part to the next
  int count, dim;

  /// -inf past the last part, as for a part that saw nothing.
  __device__ float lse_of(int part) const {
    return part < count ? lse[part * lse_stride] : -INFINITY;
  }
};

/// A warp joins the parts, hands each channel to store(channel, value) and returns the lse. Lanes
/// take parts to find the weights, then channels to apply them.
template <class T, class Store>
__device__ float merge_row(const RowParts<T>& parts, Store store) {
  constexpr int lanes = warp_lanes, lane_channels = 4;
  const int lane = lane_index();

  float top = -FLT_MAX, total = 0;
#pragma unroll 1
  for (int part = lane; part < parts.count; part += lanes) top = fmaxf(top, parts.lse_of(part));
  top = lanes_max(top);
#pragma unroll 1
  for (int part = lane; part < parts.count; part += lanes) total += expf(parts.lse_of(part) - top);
  total = lanes_sum(total);

  for (int first_channel = 0; first_channel < parts.dim; first_channel += lanes * lane_channels) {
    float sums[lane_channels] = {};
    for (int first_part = 0; first_part < parts.count; first_part += lanes) {
      const float lane_weight = expf(parts.lse_of(first_part + lane) - top);
      const int count = min(lanes, parts.count - first_part);
#pragma unroll 4
      for (int part = 0; part < count; ++part) {
        const float weight = from_lane(lane_weight, part);
        const T* row = parts.out + (first_part + part) * parts.out_stride;
#pragma unroll
        for (int i = 0; i < lane_channels; ++i) {
          const int channel = first_channel + i * lanes + lane;
          // The row of a part that saw nothing may hold anything.
          const bool counts = channel < parts.dim && weight != 0;
          sums[i] += weight * static_cast<float>(counts ? row[channel] : T{});
        }
      }
    }
#pragma unroll
    for (int i = 0; i < lane_channels; ++i) {
      const int channel = first_channel + i * lanes + lane;
      if (channel < parts.dim) store(channel, total == 0 ? 0 : sums[i] / total);
    }
  }
  return top + logf(total);
}

}  // namespace attnlab::cuda
