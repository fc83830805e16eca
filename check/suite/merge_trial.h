// Tests of merge, which joins results over disjoint sets of keys.
#pragma once

#include "check/suite/scope.h"

namespace attnlab::conformance {

struct MergeTrial {
  DType dtype = DType::f32;
  int64_t parts = 2;
  int64_t rows = 1;
  int64_t v_dim = 64;
  double mean_lse = 0;
  double empty_share = 0;  ///< of the parts that saw no key
  int64_t seed = 0;
};

/// In rising size, so that the first failure is small already and needs no shrinking.
std::vector<MergeTrial> design_merges(const Scope& scope);

std::string describe(const MergeTrial& trial);

/// Its message gives the failing row's parts, and names a base-2 merge.
Judgement attempt(Subject& subject, const MergeTrial& trial);

}  // namespace attnlab::conformance
