#include "core/run/problem.h"

#include "core/attention/terms.h"

namespace attnlab {

int64_t Problem::query_tokens() const {
  return sequences.empty() ? 0 : sequences.back().q_begin + sequences.back().q_len;
}

int64_t Problem::appended_tokens() const {
  return sequences.empty() ? 0 : sequences.back().append_begin + sequences.back().append_len;
}

Features Problem::features() const {
  Features needed = features_of(layer, extents);
  const auto need = [&](attnlab_feature feature, bool used) { needed |= used ? feature : 0; };
  need(ATTNLAB_BATCH_INVARIANT, options.batch_invariant);
  for (const Sequence& sequence : sequences) {
    if (sequence.q_len == 0) continue;
    const int64_t q_end = sequence.q_offset + sequence.q_len;
    need(ATTNLAB_Q_OFFSET, q_end != sequence.kv_len);
    need(ATTNLAB_EMPTY_ROWS, sequence.q_offset < 0 || q_end > sequence.kv_len);
  }
  return needed;
}

}  // namespace attnlab
