// Which keys a query sees. Kernels work that out from the lengths in device memory.
#pragma once

#include <attnlab/plugin.h>

#include "core/attention/visible_keys.h"
#include "core/run/plugin_spec.h"
#include "kernels/cuda/integers.h"

namespace attnlab::cuda {

/// Every rule on positions, reduced to two spans. They hold places: a key's place is its index, but
/// that of a draft in a tree follows from its depth.
template <class Index>
struct alignas(16) VisibleKeys {
  Span<Index> sinks, recent;

  __host__ __device__ bool contains(Index place) const {
    const bool sink = sinks.contains(place), near = recent.contains(place);  // both: no branch
    return sink || near;
  }
};

/// The place of a key that a query does not see.
constexpr int hidden = -1;

/// A sequence's drafts.
struct Tree {
  const int32_t* parents;  // null if its queries form no tree

  /// How many generations `draft` lies below `ancestor`; `hidden` if it does not.
  __host__ __device__ int steps_up(int draft, int64_t ancestor) const {
    int steps = 0;
    for (; draft != ancestor; draft = parents[draft], ++steps) {
      if (draft < 0) return hidden;
    }
    return steps;
  }

  /// How far a query's position lies past its sequence's q_offset.
  __host__ __device__ int depth(int query) const {
    return parents ? steps_up(parents[query], -1) : query;
  }
};

/// `indices` or `extra_indices`.
struct KeyLists {
  const int32_t* entries;  // [tokens, heads, width]; null if there are none
  int heads, width;
  Divisor sharers;  // query heads to a list

  __host__ __device__ int entry(int64_t token, int head, int64_t slot) const {
    return entries[(token * heads + sharers.quotient(head)) * width + slot];
  }
};

struct KeyRules {
  Spec spec;
  KeyLists lists, extra_lists;
  const int32_t* parents;  // [tokens] or null
  const int32_t* spans;    // [batch, span_count, 2]
  int span_count;

  KeyRules(const attnlab_problem& problem, const attnlab_buffers& buffers)
      : spec(read_spec(problem)),
        lists(lists_of(problem, buffers.indices, problem.index_heads, problem.index_width)),
        extra_lists(
            lists_of(problem, buffers.extra_indices, problem.extra_heads, problem.extra_width)),
        parents(buffers.parents),
        spans(buffers.spans),
        span_count(static_cast<int>(problem.span_count)) {}

  __host__ __device__ Tree tree(int64_t q_begin) const {
    return {parents ? parents + q_begin : nullptr};
  }

  /// An empty span is {0, 0}.
  template <class Index>
  __host__ __device__ VisibleKeys<Index> visible(int64_t sequence, int64_t kv_len,
                                                 int64_t position) const {
    int64_t span_end = INT64_MIN;
    const int32_t* span = spans + 2 * sequence * span_count;
    for (int left = span_count; left > 0; --left, span += 2) {
      if (span[0] <= position && position < span[1]) span_end = span[1];
    }
    const auto keys_in = [&](Segment segment) {
      const auto keys = visible_keys(spec, kv_len, position, segment, span_end);
      return keys.empty() ? Span<Index>{} : Span<Index>{Index(keys.begin), Index(keys.end)};
    };
    return {keys_in(Segment::sinks), keys_in(Segment::recent)};
  }

 private:
  static KeyLists lists_of(const attnlab_problem& problem, const int32_t* entries, int64_t heads,
                           int64_t width) {
    if (heads == 0) return {};
    return {entries, int(heads), int(width), Divisor(problem.q_heads / int(heads))};
  }
};

/// The place at which query `query` of a sequence sees `key`, or `hidden`. Lists aside.
template <class Index>
__host__ __device__ Index place_seen(const VisibleKeys<Index>& visible, Tree tree, int64_t q_offset,
                                     int query, Index key) {
  Index place = key;
  if (tree.parents && key >= q_offset) {
    const int steps = tree.steps_up(query, key - q_offset);
    if (steps == hidden) return hidden;
    place = Index(q_offset) + tree.depth(query) - steps;
  }
  return visible.contains(place) ? place : hidden;
}

}  // namespace attnlab::cuda
