// Some neighbouring requests of a step, as the plugin interface gives them.
#pragma once

#include <attnlab/plugin.h>

#include <functional>
#include <span>
#include <vector>

#include "bench/peers/view.h"
#include "core/attention/layer.h"

namespace attnlab::peers {

/// The work that is timed.
using Call = std::function<void()>;

Call in_turn(std::vector<Call> calls);

struct Step {
  const attnlab_problem& problem;
  attnlab_buffers buffers;
  std::span<const attnlab_sequence> requests;  ///< some of the problem's

  DType dtype() const;
  /// Of the cache. A quantised row is a run of u8.
  DType kv_dtype() const;
  int64_t row_elements(Side side) const;
  int64_t batch() const { return std::ssize(requests); }
  int64_t tokens() const;

  int64_t first_visible(int64_t request, int64_t query) const;
  /// A tree's draft and its ancestors.
  std::vector<int64_t> lineage(const attnlab_sequence& request, int64_t draft) const;
  /// The slot of a key that no query sees may hold anything, so it gets the nearest that one does.
  const std::byte* cached(Side side, int64_t request, int64_t key, int64_t head) const;

  /// These requests' part of q, of out and of the new keys or values: [1, 1, tokens, heads * dim].
  View q() const;
  View out() const;
  View appended(Side side) const;
  /// [1, q_heads, 1, 1], in that dtype.
  View sink_logits(DType dtype) const;

  /// Runs of requests with equal lengths, for libraries that take no ragged batch.
  std::vector<Step> alike_runs() const;
};

/// Rounds each element to the other dtype.
void convert(DType from_dtype, const void* from, int64_t count, DType to_dtype, void* to);

}  // namespace attnlab::peers
