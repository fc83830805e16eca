// A step's tensors of query_terms() in host memory, and what follows from them.
#pragma once

#include <map>

#include "core/attention/terms.h"
#include "core/run/problem.h"

namespace attnlab {

/// What a step's queries see, summed over them and averaged over their heads.
struct SeenKeys {
  double pairs = 0;
  double distinct = 0;  ///< within each request
};

class StepTensors {
 public:
  /// What names keys that the step does not have yet is cut back. The problem must outlive this.
  StepTensors(const Problem& problem, std::span<const Work> work, const TokenSource& tokens);

  /// Empty if the term is off.
  std::span<const std::byte> bytes_of(const QueryTerm& row) const;

  /// The entries of `indices` or of `extra_indices` as slots, given that cache's page table.
  std::vector<int32_t> slots_of(const QueryTerm& row, std::span<const int32_t> page_table) const;

  SeenKeys count_seen_keys() const;

 private:
  void cut_back();

  const Problem& problem_;
  std::map<const QueryTerm*, Tensor> tensors_;
  Buffers buffers_{};
};

}  // namespace attnlab
