// Trials in which every class of every factor meets every other, in few trials and few variants.
#pragma once

#include "check/suite/budget.h"

namespace attnlab::conformance {

struct Combined {
  std::vector<Trial> trials;  ///< the cheapest first
  /// Such as "dim 128 with keys past 2^16": classes that no trial brings together within the limits
  /// on cost and on variants.
  std::vector<std::string> left_out;
};

/// `quick` has every class, `standard` every value and every pair of classes, and `thorough` every
/// triple. Takes its variants from the budget.
Combined combine(const Scope& scope, Budget& budget);

}  // namespace attnlab::conformance
