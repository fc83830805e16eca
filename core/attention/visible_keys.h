// The keys that a query sees, before any mask or bias tensor, as two spans. The kernels, the cache
// and the counts of work all ask here. The oracle states the rules for itself, so that a mistake in
// this file cannot cancel out.
#pragma once

#include <array>

#include "core/attention/step.h"
#include "core/support/span.h"

namespace attnlab {

/// A window leaves a gap after the sink tokens. On either side of it, a query sees one span.
enum class Segment { sinks, recent };
inline constexpr std::array segments = {Segment::sinks, Segment::recent};

/// Neither end falls as `position` rises, even while the span is empty. No sum here can overflow.
/// `span_end` is the end of the two-way span that holds the query, if one does.
constexpr Span visible_keys(const Spec& spec, int64_t kv_len, int64_t position, Segment segment,
                            int64_t span_end = INT64_MIN) {
  Span keys{0, kv_len};
  if (spec.lookahead && position < kv_len - *spec.lookahead) {
    keys.end = position + *spec.lookahead + 1;
  }
  if (spec.causal) {
    const bool in_prefix = 0 <= position && position < spec.prefix;
    keys.end = std::min(keys.end, std::max(in_prefix ? spec.prefix : position + 1, span_end));
  }
  if (spec.local_block) {
    const int64_t room = position < 0 ? 0 : *spec.local_block;
    keys.begin = std::max<int64_t>(position, 0) / *spec.local_block * *spec.local_block;
    if (keys.end - keys.begin > room) keys.end = keys.begin + room;
  }
  if (segment == Segment::sinks) return intersect(keys, {0, spec.window ? spec.sink_tokens : 0});
  if (spec.window) {
    const int64_t window_start = position < *spec.window ? 0 : position - *spec.window + 1;
    keys.begin = std::max(keys.begin, std::max(spec.sink_tokens, window_start));
  }
  return keys;
}

/// Holds all that any of the job's queries sees, and no more if they lie among the keys.
inline Span visible_keys(const Spec& spec, const Job& job, Segment segment) {
  if (job.q_len == 0) return {};
  return {visible_keys(spec, job.kv_len, job.q_offset, segment).begin,
          visible_keys(spec, job.kv_len, job.q_offset + job.q_len - 1, segment).end};
}

inline int64_t count_visible_keys(const Spec& spec, const Job& job) {
  return visible_keys(spec, job, Segment::sinks).size() +
         visible_keys(spec, job, Segment::recent).size();
}

/// How many leading keys must be in the cache before the job's queries can run.
inline int64_t keys_needed(const Spec& spec, const Job& job) {
  return std::max<int64_t>(0, visible_keys(spec, job, Segment::recent).end);
}

/// Of the keys before this one, no query from `position` on sees any but the sink tokens.
inline int64_t first_recent_key(const Spec& spec, int64_t position) {
  return visible_keys(spec, 0, position, Segment::recent).begin;
}

/// The most keys that any query sees up to and including its own, not counting sink tokens. Absent
/// if there is no limit.
inline std::optional<int64_t> longest_reach(const Spec& spec) {
  if (spec.window && spec.local_block) return std::min(*spec.window, *spec.local_block);
  return spec.window ? spec.window : spec.local_block;
}

}  // namespace attnlab
