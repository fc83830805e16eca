#include "kernels/cuda/visible_keys.h"

#include "core/attention/visible_keys.h"
#include "core/run/plugin_spec.h"

namespace attnlab::cuda {

VisibleKeys<int64_t> visible_keys(const attnlab_problem& problem, const attnlab_sequence& sequence,
                                  int64_t index) {
  const auto span_of = [&, spec = read_spec(problem)](Segment segment) {
    const auto keys =
        attnlab::visible_keys(spec, sequence.kv_len, sequence.q_offset + index, segment);
    return keys.empty() ? Span<int64_t>{} : Span<int64_t>{keys.begin, keys.end};
  };
  const Span<int64_t> sinks = span_of(Segment::sinks), recent = span_of(Segment::recent);
  // One span is cheaper to mask than two, so sinks stay apart only where a gap follows them.
  const bool has_gap = sequence.q_offset + index >= problem.window &&
                       sequence.q_offset + index - problem.window >= problem.sink_tokens;
  if (sinks.empty() || has_gap) return {.sinks = sinks, .recent = recent};
  return {.recent = {sinks.begin, std::max(sinks.end, recent.end)}};
}

}  // namespace attnlab::cuda
