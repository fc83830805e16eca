// Attention the obvious way, for any dtype, dims, strides, term and cache format.
//
// Work:   a warp takes one query of one head, and 32 keys at a time: a lane scores a key, then a
//         lane sums a channel.
// Losses: every query and head reads its keys anew, an element at a time, without tensor cores.
#include <cfloat>

#include "kernels/cuda/primitives/cached_row.cuh"
#include "kernels/cuda/primitives/warp.cuh"
#include "kernels/cuda/simple/attend.h"
#include "kernels/cuda/visible_keys.cuh"

namespace attnlab::cuda {

/// One query of one head: finds its keys in the caches, and scores them.
template <class T, class Stored>
class SimpleRow {
 public:
  /// A query's keys come in three runs. Its list, if it has one, is the second.
  enum Run { sinks, recent, extra, runs };

  struct ScoredKey {
    float score = -INFINITY;
    int page = 0, slot = 0;
  };

  __device__ SimpleRow(const SimpleArguments& arguments, int sequence, int query, int head)
      : arguments_(arguments),
        problem_(arguments.problem),
        lengths_(arguments.buffers.sequences[sequence]),
        sequence_(sequence),
        query_(query),
        head_(head),
        tree_(tree_of(arguments.rules, lengths_.q_begin)),
        position_(lengths_.q_offset + tree_.depth(query)),
        visible_(visible_at<int64_t>(arguments.rules, sequence, lengths_.kv_len, position_)) {}

  /// In q, out and lse.
  __device__ int64_t index() const { return token() * problem_.q_heads + head_; }
  __device__ int kv_head() const { return head_ / (problem_.q_heads / problem_.kv_heads); }
  __device__ const Cache& cache(int run) const {
    return run == extra ? arguments_.extra : arguments_.own;
  }

  /// Numbers what may be a key of the run.
  __device__ Span<int64_t> candidates(int run) const {
    if (run == extra) return {0, problem_.extra_width};
    if (problem_.index_heads > 0) return {0, run == sinks ? 0 : problem_.index_width * block()};
    if (!tree_.parents) return run == sinks ? visible_.sinks : visible_.recent;
    if (run == sinks) return overlap(visible_.sinks, {0, lengths_.q_offset});
    const int64_t first = visible_.recent.empty() ? INT64_MAX : visible_.recent.begin;
    return {min(first, lengths_.q_offset), lengths_.q_offset + lengths_.q_len};
  }

  __device__ ScoredKey score(int run, int64_t candidate) const {
    const attnlab_buffers& buffers = arguments_.buffers;
    const int64_t key = key_of(run, candidate);
    if (key < 0) return {};
    float bias = 0, alibi = 0;
    if (run != extra) {
      const int64_t place = place_seen(visible_, tree_, lengths_.q_offset, query_, key);
      if (place == hidden) return {};
      if (buffers.mask && !buffers.mask[mask_index(problem_.mask_heads, key)]) return {};
      if (buffers.bias) bias = buffers.bias[mask_index(problem_.bias_heads, key)];
      if (buffers.alibi_slopes) alibi = buffers.alibi_slopes[head_] * llabs(position_ - place);
    }
    const Cache& keys = cache(run);
    const int page = keys.page_table[sequence_ * keys.table_width + key / problem_.page_size];
    const int slot = key % problem_.page_size;
    const T* q = static_cast<const T*>(buffers.q) + index() * problem_.head_dim;
    const CachedRow<Stored> k(keys.k, page, slot, kv_head());
    float score = 0;
#pragma unroll(std::is_same_v <Stored, Grouped> ? 1 : 4)
    for (int d = 0; d < problem_.head_dim; ++d) score = fmaf(float(q[d]), k[d], score);
    score *= problem_.scale * problem_.k_scale;
    if (problem_.softcap != 0) score = problem_.softcap * tanhf(score / problem_.softcap);
    return {score + bias - alibi, page, slot};
  }

 private:
  __device__ int64_t token() const { return lengths_.q_begin + query_; }

  /// The keys that an entry of the list names, but no more than there are.
  __device__ int64_t block() const { return min(problem_.index_block, lengths_.kv_len); }

  /// Negative for padding.
  __device__ int64_t key_of(int run, int64_t candidate) const {
    const KeyRules& rules = arguments_.rules;
    if (run == extra) return rules.extra_lists.entry(token(), head_, candidate);
    if (problem_.index_heads == 0) return candidate;
    return rules.lists.entry(token(), head_, candidate / block()) * problem_.index_block +
           candidate % block();
  }

  __device__ int64_t mask_index(int64_t heads, int64_t key) const {
    return (token() * heads + (heads == 1 ? 0 : head_)) * problem_.mask_width + key;
  }

  const SimpleArguments& arguments_;
  const attnlab_problem& problem_;
  attnlab_sequence lengths_;
  int sequence_, query_, head_;
  Tree tree_;
  int64_t position_;
  VisibleKeys<int64_t> visible_;
};

template <class T, class Stored>
__device__ void attend_row(const SimpleArguments& arguments, int sequence, int query, int head) {
  using Row = SimpleRow<T, Stored>;
  constexpr int lanes = warp_lanes, lane_channels = simple_block_channels / lanes;
  const attnlab_problem& problem = arguments.problem;
  const attnlab_buffers& buffers = arguments.buffers;
  const Row row(arguments, sequence, query, head);
  const int lane = lane_index(), kv_head = row.kv_head();
  const auto for_each_channel = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < lane_channels; ++i) {
      const int channel = blockIdx.z * simple_block_channels + i * lanes + lane;
      if (channel >= problem.v_dim) break;
      visit(i, channel);
    }
  };

  float top = -FLT_MAX, total = 0, sums[lane_channels] = {};
#pragma unroll 1
  for (int run = 0; run < Row::runs; ++run) {
    const Span<int64_t> keys = row.candidates(run);
    for (int64_t first = keys.begin; first < keys.end; first += lanes) {
      typename Row::ScoredKey key;
      if (first + lane < keys.end) key = row.score(run, first + lane);
      const float new_top = fmaxf(top, lanes_max(key.score));
      const float weight = expf(key.score - new_top), shrink = expf(top - new_top);

      float tile_sums[lane_channels] = {};  // summed from 0, to limit rounding error
      for (unsigned rest = __ballot_sync(all_lanes, weight != 0); rest != 0; rest &= rest - 1) {
        const int owner = __ffs(rest) - 1;
        const float key_weight = from_lane(weight, owner);
        const CachedRow<Stored> v(row.cache(run).v, from_lane(key.page, owner),
                                  from_lane(key.slot, owner), kv_head);
        for_each_channel(
            [&](int i, int channel) { tile_sums[i] = fmaf(key_weight, v[channel], tile_sums[i]); });
      }
      for_each_channel([&](int i, int) { sums[i] = fmaf(sums[i], shrink, tile_sums[i]); });
      total = fmaf(total, shrink, lanes_sum(weight));
      top = new_top;
    }
  }

  const float sink = buffers.sink_logits ? buffers.sink_logits[head] : -INFINITY;
  const float final_top = fmaxf(top, sink);
  // In double: under a large sink logit, float's rounding of the difference would scale all of out.
  const float shrink = exp(double{top} - final_top);
  total = fmaf(total, shrink, expf(sink - final_top));
  T* out = static_cast<T*>(buffers.out) + row.index() * problem.v_dim;
  for_each_channel([&](int i, int channel) {
    out[channel] = T(total == 0 ? 0 : sums[i] * shrink / total * arguments.own.v.scale);
  });
  if (lane == 0 && blockIdx.z == 0) buffers.lse[row.index()] = final_top + logf(total);
}

template <class T, class Stored>
__global__ void __launch_bounds__(warp_lanes, 1)
    attend_simply(const __grid_constant__ SimpleArguments arguments) {
  const int sequence = blockIdx.x / arguments.problem.q_heads;
  const attnlab_sequence& lengths = arguments.buffers.sequences[sequence];
  if (lengths.q_len <= 0) return;
  if (!arguments.capacity.holds_queries(lengths)) __trap();  // lengths beyond the plan's
#pragma unroll 1
  for (int64_t query = blockIdx.y; query < lengths.q_len; query += gridDim.y)
    attend_row<T, Stored>(arguments, sequence, query, blockIdx.x % arguments.problem.q_heads);
}

void (*simple_function(attnlab_dtype dtype, attnlab_dtype kv_dtype))(SimpleArguments) {
  return with_types(dtype, kv_dtype,
                    []<class T, class Stored>(T, Stored) { return &attend_simply<T, Stored>; });
}

}  // namespace attnlab::cuda
