// What a suite may cost: in time for each case, and in the variants that a compiler would build.
#pragma once

#include <set>

#include "check/suite/scope.h"

namespace attnlab::conformance {

/// About the milliseconds that a trial takes on one core, for code that computes every score and
/// repeats K and V for each query head. Its memory grows with this too, by under 5 MB for each.
double milliseconds_for(const Trial& trial, bool paged);

class Budget {
 public:
  explicit Budget(const Scope& scope);

  /// A trial's cost, in units of the limits below.
  double cost(const Trial& trial) const;
  double usual = 0;  ///< a trial costs more only if the levels that it is there for do
  double most = 0;
  double most_for_a_combination = 0;  ///< that no cheaper trial has
  double all_traits = 0;              ///< of all the trials that are there for their traits
  double most_for_a_probe = 0;        ///< of one of those that also runs as a probe

  /// Counts the trial's variant in, unless there are too many already.
  bool admit(const Trial& trial);
  bool has(const Trial& trial) const { return known_.contains(describe_variant(trial)); }
  bool has_room() const { return variants_.size() < most_variants_; }
  /// A trial of each variant, in the order in which they came.
  const std::vector<Trial>& variants() const { return variants_; }

 private:
  const Scope& scope_;
  size_t most_variants_;
  std::set<std::string> known_;
  std::vector<Trial> variants_;
};

}  // namespace attnlab::conformance
