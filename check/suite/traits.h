// The finer facts on which kernels branch, such as "past 512 keys" or "one query past a tile", and
// which of them have met. There are too many pairs to cover them all, so each has a worth.
#pragma once

#include <unordered_map>

#include "check/suite/budget.h"

namespace attnlab::conformance {

struct Traits {
  struct Fact {
    int id = 0;
    int weight = 0;
  };
  std::vector<Fact> facts;
  /// What holds of the things that a fault may need in order to show, such as a window that hides
  /// keys. Two facts have to meet again under each. One that counts for more has several bits.
  std::uint64_t circumstances = 0;
};

class TraitCoverage {
 public:
  explicit TraitCoverage(const Scope& scope);

  Traits of(const Trial& trial);
  /// Those that a variant can have within the budget: on a decode, on its longest row and on its
  /// longest chunk. Of their lengths only the reach counts.
  std::vector<Traits> within_reach(Trial variant, const Budget& budget);

  /// The worth of the pairs that have not met yet.
  int64_t gain(const Traits& traits) const;
  void add(const Traits& traits);

 private:
  class Reader;

  const Scope& scope_;
  std::vector<Features> options_;  ///< that the subject declares, and the window
  std::unordered_map<int64_t, int> ids_;
  /// For a fact and another with no higher id, the circumstances under which they have met.
  std::vector<std::vector<std::uint64_t>> met_;
};

}  // namespace attnlab::conformance
