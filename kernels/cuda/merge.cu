// Merges the partial results that a caller gives, with a warp to a row.
#include "kernels/cuda/merge.h"

#include <cfloat>

#include "kernels/cuda/integers.h"
#include "kernels/cuda/primitives/dtypes.cuh"
#include "kernels/cuda/primitives/warp.cuh"
#include "kernels/cuda/runtime.h"

namespace attnlab::cuda {

constexpr int merge_warps = 4;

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
constexpr int merge_batch = 8;

/// Adds up to `merge_batch` parts from `first_part`, whose weights the lanes hold. It issues all
/// their loads before it uses any: a long decode has dozens of parts, and too few other warps to
/// hide the latency of one load after another.
template <class T>
__device__ void add_parts(const RowParts<T>& parts, int first_part, int channel, float lane_weight,
                          float (&sums)[merge_channels]) {
  T values[merge_batch][merge_channels] = {};
#pragma unroll
  for (int part = 0; part < merge_batch; ++part) {
    const T* row = parts.out + (first_part + part) * parts.out_stride + channel;
#pragma unroll
    for (int i = 0; i < merge_channels; ++i) {
      const int step = i * warp_lanes;
      if (first_part + part < parts.count && channel + step < parts.dim)
        values[part][i] = row[step];
    }
  }
#pragma unroll
  for (int part = 0; part < merge_batch; ++part) {
    const float weight = from_lane(lane_weight, (first_part + part) % warp_lanes);
#pragma unroll
    for (int i = 0; i < merge_channels; ++i) {
      // The row of a part that saw nothing may hold anything.
      sums[i] += weight * (weight == 0 ? 0 : static_cast<float>(values[part][i]));
    }
  }
}

/// A warp joins the parts into `out`, and returns the lse. Lanes take parts to find the weights,
/// then channels to apply them.
template <class T>
__device__ float merge_row(const RowParts<T>& parts, T* out) {
  constexpr int lanes = warp_lanes;
  static_assert(lanes % merge_batch == 0);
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
    for (int part = 0; part < parts.count; part += merge_batch) {
      if (part % lanes == 0) lane_weight = expf(parts.lse_of(part + lane) - top);
      add_parts(parts, part, first_channel + lane, lane_weight, sums);
    }
#pragma unroll
    for (int i = 0; i < merge_channels; ++i) {
      const int channel = first_channel + i * lanes + lane;
      if (channel < parts.dim) out[channel] = T(total == 0 ? 0 : sums[i] / total);
    }
  }
  return top + logf(total);
}

template <class T>
__global__ void merge_rows(const attnlab_merge merge) {
  const int64_t row = int64_t{blockIdx.x} * merge_warps + warp_index();
  if (row >= merge.rows) return;
  const RowParts<T> parts = {.out = static_cast<const T*>(merge.part_out) + row * merge.v_dim,
                             .lse = merge.part_lse + row,
                             .out_stride = merge.rows * merge.v_dim,
                             .lse_stride = merge.rows,
                             .count = static_cast<int>(merge.parts),
                             .dim = merge.v_dim};
  const float lse = merge_row(parts, static_cast<T*>(merge.out) + row * merge.v_dim);
  if (lane_index() == 0) merge.lse[row] = lse;
}

attnlab_status merge_parts(const attnlab_merge* merge, attnlab_message* message) {
  return guarded(message, [&] {
    if (merge->parts > 1 << 30) throw Unsupported("merge takes at most 2^30 parts");
    const Launch launch = {.name = "merge",
                           .grid = block_count(divide_up<int64_t>(merge->rows, merge_warps)),
                           .threads = merge_warps * warp_lanes,
                           .stream = merge->stream};
    with_type(merge->dtype, [&]<class T>(T) { launch(merge_rows<T>, *merge); });
  });
}

}  // namespace attnlab::cuda
