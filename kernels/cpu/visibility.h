// The mask's scalar rules as spans of keys.
#pragma once

#include <array>

#include "core/attention/layer.h"
#include "kernels/cpu/span.h"

namespace attnlab::cpu {

/// A window leaves a gap after the sink tokens. On either side of it, a query sees one span.
enum class Segment { sinks, recent };
inline constexpr std::array segments = {Segment::sinks, Segment::recent};

/// The keys of one segment that a query sees. Neither end falls as `position` rises, even while
/// the span is empty, so the first and the last of a run of queries bound all the others.
inline Span visible_keys(const Spec& spec, int64_t kv_len, int64_t position, Segment segment) {
  Span keys{0, kv_len};
  if (spec.causal) {
    const bool in_prefix = 0 <= position && position < spec.prefix;
    keys.end = std::min(keys.end, in_prefix ? spec.prefix : position + 1);
  }
  if (spec.lookahead) keys.end = std::min(keys.end, position + *spec.lookahead + 1);
  if (spec.local_block) {
    const int64_t start = floor_div(position, *spec.local_block) * *spec.local_block;
    keys = intersect(keys, {start, start + *spec.local_block});
  }
  if (segment == Segment::sinks) return intersect(keys, {0, spec.window ? spec.sink_tokens : 0});
  if (spec.window)
    keys.begin = std::max({keys.begin, spec.sink_tokens, position - *spec.window + 1});
  return keys;
}

}  // namespace attnlab::cpu
