// Merges partial results, with a warp to a row: those that a caller gives to `merge`, and those
// that attend's split tasks leave in the workspace.
#include "kernels/cuda/merge.h"

#include "kernels/cuda/primitives/dtypes.cuh"
#include "kernels/cuda/primitives/merge_row.cuh"
#include "kernels/cuda/runtime.h"
#include "kernels/cuda/tiled/functions.h"

namespace attnlab::cuda {

constexpr int merge_warps = 4;

template <class Part, class T>
__device__ void merge_into(const RowParts<Part>& parts, T* out, float* lse) {
  const float merged =
      merge_row<8>(parts, [&](int channel, float value) { out[channel] = T(value); });
  if (lane_index() == 0) *lse = merged;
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
  merge_into(parts, static_cast<T*>(merge.out) + row * merge.v_dim, merge.lse + row);
}

template <class T>
__global__ void join_split_rows(const JoinArguments arguments) {
  const auto& [splits, map, dim, results] = arguments;
  const SplitRows split = splits[blockIdx.x / map.kv_heads];
  const int kv_head = blockIdx.x % map.kv_heads;
  const int row = blockIdx.y * merge_warps + warp_index();
  if (row >= split.rows.rows) return;
  const int64_t first = map.part_index(split.first_part_row + row, kv_head);
  const int64_t stride = map.part_index(split.rows.rows, 0);
  const RowParts<float> parts = {.out = results.part_out + first * dim,
                                 .lse = results.part_lse + first,
                                 .out_stride = stride * dim,
                                 .lse_stride = stride,
                                 .count = split.parts,
                                 .dim = dim};
  const int64_t index = map.index(split.rows, row, kv_head);
  merge_into(parts, static_cast<T*>(results.out) + index * dim, results.lse + index);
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

void join_splits(attnlab_dtype dtype, const JoinArguments& arguments, int64_t count, int most_rows,
                 void* stream) {
  const Launch launch = {
      .name = "joining splits",
      .grid = dim3(block_count(count * arguments.map.kv_heads), divide_up(most_rows, merge_warps)),
      .threads = merge_warps * warp_lanes,
      .stream = stream};
  launch(dtype == ATTNLAB_F16 ? join_split_rows<half> : join_split_rows<nv_bfloat16>, arguments);
}

}  // namespace attnlab::cuda
