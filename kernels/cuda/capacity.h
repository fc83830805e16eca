// What a plan holds room for. Kernels read the lengths from device memory when they run, so a plan
// and any graph captured from it serve every step within these limits.
#pragma once

#include <attnlab/plugin.h>

#include <algorithm>
#include <span>

namespace attnlab::cuda {

inline std::span<const attnlab_sequence> sequences_of(const attnlab_problem& problem) {
  return {problem.sequences, static_cast<size_t>(problem.batch)};
}

struct Capacity {
  int64_t tokens = 0;    // rows of q
  int64_t appended = 0;  // rows of k_new
  int64_t keys = 0;      // of a sequence: what a row of the page table can hold

  explicit Capacity(const attnlab_problem& problem) {
    if (__builtin_mul_overflow(problem.table_width, problem.page_size, &keys)) keys = INT64_MAX;
    for (const attnlab_sequence& sequence : sequences_of(problem)) {
      tokens = std::max(tokens, sequence.q_begin + sequence.q_len);
      appended = std::max(appended, sequence.append_begin + sequence.append_len);
    }
  }

  constexpr bool holds_queries(const attnlab_sequence& sequence) const {
    return sequence.q_begin >= 0 && sequence.q_len <= tokens - sequence.q_begin &&
           sequence.kv_len >= 0 && sequence.kv_len <= keys;
  }

  constexpr bool holds_new_keys(const attnlab_sequence& sequence) const {
    return sequence.append_begin >= 0 && sequence.append_len <= appended - sequence.append_begin &&
           sequence.append_len <= sequence.kv_len && sequence.kv_len <= keys;
  }
};

/// How many blocks share out each sequence's `count` of tokens: as many as the longest has, unless
/// that would leave most blocks of a ragged batch with nothing to do. Even with no tokens there is
/// one, to trap if a later step has some.
inline int64_t blocks_per_sequence(const attnlab_problem& problem,
                                   int64_t attnlab_sequence::*count) {
  constexpr int64_t grid_limit = 65535;
  int64_t longest = 0, all = 0;
  for (const attnlab_sequence& sequence : sequences_of(problem)) {
    longest = std::max(longest, sequence.*count);
    all += sequence.*count;
  }
  return all == 0 ? 1 : std::min({longest, 1 + 8 * all / problem.batch, grid_limit});
}

}  // namespace attnlab::cuda
