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

/// A lane takes this many channels, a warp's width apart, at a time.
constexpr int merge_channels = 4;

/// Adds up to `Batch` parts from `first_part`, whose weights the lanes hold. It issues all their
/// loads before it uses any: a long decode has dozens of parts, and too few other warps to hide the
/// latency of one load after another.
template <int Batch, class T>
__device__ void add_parts(const RowParts<T>& parts, int first_part, int channel, float lane_weight,
                          float (&sums)[merge_channels]) {
  T values[Batch][merge_channels] = {};
#pragma unroll
  for (int part = 0; part < Batch; ++part) {
    const T* row = parts.out + (first_part + part) * parts.out_stride + channel;
#pragma unroll
    for (int i = 0; i < merge_channels; ++i) {
      const int step = i * warp_lanes;
      if (first_part + part < parts.count && channel + step < parts.dim)
        values[part][i] = row[step];
    }
  }
#pragma unroll
  for (int part = 0; part < Batch; ++part) {
    const float weight = from_lane(lane_weight, (first_part + part) % warp_lanes);
#pragma unroll
    for (int i = 0; i < merge_channels; ++i) {
      // The row of a part that saw nothing may hold anything.
      sums[i] += weight * (weight == 0 ? 0 : static_cast<float>(values[part][i]));
    }
  }
}

/// A warp joins the parts, hands each channel to store(channel, value) and returns the lse. Lanes
/// take parts to find the weights, then channels to apply them.
template <int Batch, class T, class Store>
__device__ float merge_row(const RowParts<T>& parts, Store store) {
  constexpr int lanes = warp_lanes;
  static_assert(lanes % Batch == 0);
  const int lane = lane_index();

  float top = -FLT_MAX, total = 0;
#pragma unroll 1
  for (int part = lane; part < parts.count; part += lanes) top = fmaxf(top, parts.lse_of(part));
  top = lanes_max(top);
#pragma unroll 1
  for (int part = lane; part < parts.count; part += lanes) total += expf(parts.lse_of(part) - top);
  total = lanes_sum(total);

  for (int first_channel = 0; first_channel < parts.dim; first_channel += lanes * merge_channels) {
    float sums[merge_channels] = {}, lane_weight = 0;
#pragma unroll 1
    for (int part = 0; part < parts.count; part += Batch) {
      if (part % lanes == 0) lane_weight = expf(parts.lse_of(part + lane) - top);
      add_parts<Batch>(parts, part, first_channel + lane, lane_weight, sums);
    }
#pragma unroll
    for (int i = 0; i < merge_channels; ++i) {
      const int channel = first_channel + i * lanes + lane;
      if (channel < parts.dim) store(channel, total == 0 ? 0 : sums[i] / total);
    }
  }
  return top + logf(total);
}

}  // namespace attnlab::cuda
