// Attention the obvious way, for any dtype, dims, strides and mask.
//
// Work:   a warp takes one query of one head, and 32 keys at a time: a lane scores a key, then a
//         lane sums a channel.
// Losses: every query and head reads its keys anew, an element at a time, without tensor cores.
#include <cfloat>

#include "kernels/cuda/paged_view.h"
#include "kernels/cuda/primitives/dtypes.cuh"
#include "kernels/cuda/primitives/warp.cuh"
#include "kernels/cuda/simple/attend.h"

namespace attnlab::cuda {

/// One query of one head: finds its keys in the cache, and scores them.
template <class T, class Stored>
struct SimpleRow {
  const attnlab_problem& problem;
  const attnlab_buffers& buffers;
  Query query;
  int64_t token;
  int head;

  __device__ const Stored* cached(const PagedView& view, int64_t key) const {
    const int32_t* pages = buffers.page_table + query.sequence * problem.table_width;
    const int kv_head = head / (problem.q_heads / problem.kv_heads);
    return view.row<Stored>(pages[key / problem.page_size], key % problem.page_size, kv_head);
  }

  __device__ int64_t mask_index(int64_t heads, int64_t key) const {
    return (token * heads + (heads == 1 ? 0 : head)) * problem.mask_width + key;
  }

  __device__ float score(int64_t key) const {
    if (buffers.mask && !buffers.mask[mask_index(problem.mask_heads, key)]) return -INFINITY;
    const T* q = static_cast<const T*>(buffers.q) + int64_t{blockIdx.x} * problem.head_dim;
    const Stored* k = cached({buffers.k_cache, problem.k_strides}, key);
    float score = 0;
    for (int d = 0; d < problem.head_dim; ++d) score += float(q[d]) * float(k[d]);
    score *= problem.scale * problem.k_scale;
    if (problem.softcap != 0) score = problem.softcap * tanhf(score / problem.softcap);
    if (buffers.bias) score += buffers.bias[mask_index(problem.bias_heads, key)];
    if (buffers.alibi_slopes) score -= buffers.alibi_slopes[head] * llabs(query.position - key);
    return score;
  }
};

template <class T, class Stored>
__global__ void __launch_bounds__(warp_lanes) attend_simply(const SimpleArguments arguments) {
  constexpr int lanes = warp_lanes, lane_channels = simple_block_channels / lanes;
  const auto& problem = arguments.problem;
  const auto& buffers = arguments.buffers;
  const int token = blockIdx.x / problem.q_heads, head = blockIdx.x % problem.q_heads;
  const SimpleRow<T, Stored> row = {problem, buffers, arguments.queries[token], token, head};
  const int lane = lane_index();
  const auto for_each_channel = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < lane_channels; ++i) {
      const int channel = blockIdx.y * simple_block_channels + i * lanes + lane;
      if (channel >= problem.v_dim) break;
      visit(i, channel);
    }
  };

  float top = -FLT_MAX, total = 0, sums[lane_channels] = {};
  const auto add_keys = [&](Span<int64_t> keys) {
    for (int64_t first = keys.begin; first < keys.end; first += lanes) {
      const float score = first + lane < keys.end ? row.score(first + lane) : -INFINITY;
      const float new_top = fmaxf(top, lanes_max(score));
      const float weight = expf(score - new_top), shrink = expf(top - new_top);
      const Stored* values =
          weight != 0 ? row.cached({buffers.v_cache, problem.v_strides}, first + lane) : nullptr;

      float tile_sums[lane_channels] = {};  // summed from 0, to limit rounding error
      for (unsigned rest = __ballot_sync(all_lanes, weight != 0); rest != 0; rest &= rest - 1) {
        const int owner = __ffs(rest) - 1;
        const float key_weight = from_lane(weight, owner);
        const Stored* v = from_lane<warp_lanes>(values, owner);
        for_each_channel(
            [&](int i, int channel) { tile_sums[i] += key_weight * float(v[channel]); });
      }
      for_each_channel([&](int i, int) { sums[i] = sums[i] * shrink + tile_sums[i]; });
      total = total * shrink + lanes_sum(weight);
      top = new_top;
    }
  };
#pragma unroll 1  // two copies of add_keys in each instance would add a megabyte to the module
  for (int span = 0; span < 2; ++span)
    add_keys(span == 0 ? row.query.keys.sinks : row.query.keys.recent);

  const float sink = buffers.sink_logits ? buffers.sink_logits[head] : -INFINITY;
  const float final_top = fmaxf(top, sink);
  // In double: under a large sink logit, float's rounding of the difference would scale all of out.
  const float shrink = exp(double{top} - final_top);
  total = total * shrink + expf(sink - final_top);
  T* out = static_cast<T*>(buffers.out) + int64_t{blockIdx.x} * problem.v_dim;
  for_each_channel([&](int i, int channel) {
    out[channel] = T(total == 0 ? 0 : sums[i] * shrink / total * problem.v_scale);
  });
  if (lane == 0 && blockIdx.y == 0) buffers.lse[blockIdx.x] = final_top + logf(total);
}

void (*simple_function(attnlab_dtype dtype, attnlab_dtype kv_dtype))(SimpleArguments) {
  return with_types(dtype, kv_dtype,
                    []<class T, class Stored>(T, Stored) { return &attend_simply<T, Stored>; });
}

}  // namespace attnlab::cuda
