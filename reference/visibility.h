// The mask, written as docs/semantics.md states it. No kernel or cache may use this.
#pragma once

#include "core/attention/layer.h"

namespace attnlab {

/// Whether the query at position `p` sees key `j` (j >= 0), before any explicit mask or bias.
inline bool is_visible(const Spec& spec, int64_t p, int64_t j) {
  const bool both_in_prefix = p >= 0 && p < spec.prefix && j < spec.prefix;
  if (spec.causal && j > p && !both_in_prefix) return false;
  if (spec.window && p - j >= *spec.window && j >= spec.sink_tokens) return false;
  if (spec.lookahead && j - p > *spec.lookahead) return false;
  // A negative position lies in a negative block, which holds no key.
  return !spec.local_block || (p >= 0 && j / *spec.local_block == p / *spec.local_block);
}

}  // namespace attnlab
