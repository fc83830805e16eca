#include "kernels/cuda/visible_keys.h"

#include <algorithm>

namespace attnlab::cuda {
namespace {

// A position plus a window, a lookahead or a block may pass 64 bits.
using Wide = __int128;

Span<int64_t> span_or_empty(Wide begin, Wide end) {
  if (end <= begin) return {};
  return {static_cast<int64_t>(begin), static_cast<int64_t>(end)};
}

}  // namespace

VisibleKeys<int64_t> visible_keys(const attnlab_problem& problem, const attnlab_sequence& sequence,
                                  int64_t index) {
  const Wide position = Wide{sequence.q_offset} + index;
  Wide begin = 0, end = sequence.kv_len;
  if (problem.causal) {
    const bool in_prefix = 0 <= position && position < problem.prefix;
    end = std::min(end, in_prefix ? problem.prefix : position + 1);
  }
  if (problem.lookahead >= 0) end = std::min(end, position + problem.lookahead + 1);
  if (problem.local_block > 0) {
    if (position < 0) return {};
    begin = position - position % problem.local_block;
    end = std::min(end, begin + problem.local_block);
  }
  const Wide window_begin = problem.window > 0 ? position - problem.window + 1 : 0;
  if (window_begin <= problem.sink_tokens) return {.recent = span_or_empty(begin, end)};
  return {.sinks = span_or_empty(begin, std::min<Wide>(end, problem.sink_tokens)),
          .recent = span_or_empty(std::max(begin, window_begin), end)};
}

}  // namespace attnlab::cuda
