// Which keys a query sees. Kernels work that out from the lengths in device memory.
#pragma once

#include "core/attention/visible_keys.h"
#include "kernels/cuda/key_rules.h"

namespace attnlab::cuda {

/// Every rule on positions, reduced to two spans. They hold places: a key's place is its index, but
/// that of a draft in a tree follows from its depth.
template <class Index>
struct alignas(16) VisibleKeys {
  Span<Index> sinks, recent;

  __device__ bool contains(Index place) const {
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
  __device__ int steps_up(int draft, int64_t ancestor) const {
    int steps = 0;
#pragma unroll 1
    for (; draft != ancestor; draft = parents[draft], ++steps) {
      if (draft < 0) return hidden;
    }
    return steps;
  }

  /// How far a query's position lies past its sequence's q_offset.
  __device__ int depth(int query) const { return parents ? steps_up(parents[query], -1) : query; }
};

__device__ inline Tree tree_of(const KeyRules& rules, int64_t q_begin) {
  return {rules.parents ? rules.parents + q_begin : nullptr};
}

/// An empty span is {0, 0}.
template <class Index>
__device__ VisibleKeys<Index> visible_at(const KeyRules& rules, int sequence, int64_t kv_len,
                                         int64_t position) {
  int64_t span_end = INT64_MIN;
  const int2* spans = reinterpret_cast<const int2*>(rules.spans);
#pragma unroll 1
  for (int index = 0; index < rules.span_count; ++index) {
    const int2 span = spans[int64_t{sequence} * rules.span_count + index];
    if (span.x <= position && position < span.y) span_end = span.y;
  }
  const auto keys_in = [&](Segment segment) {
    const auto keys = visible_keys(rules.spec, kv_len, position, segment, span_end);
    return keys.empty() ? Span<Index>{} : Span<Index>{Index(keys.begin), Index(keys.end)};
  };
  return {keys_in(Segment::sinks), keys_in(Segment::recent)};
}

/// The place at which query `query` of a sequence sees `key`, or `hidden`. Lists aside.
template <class Index>
__device__ Index place_seen(const VisibleKeys<Index>& visible, Tree tree, int64_t q_offset,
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
