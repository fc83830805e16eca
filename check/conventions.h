// What a kernel declares about itself, so that it is held to that instead.
#pragma once

#include <cmath>
#include <numbers>

#include "reference/precision.h"
#include "scenarios/axes.h"

namespace attnlab::conformance {

struct Conventions {
  double lse_base = std::numbers::e;
  bool lse_has_sink = true;
  double empty_lse = -std::numeric_limits<double>::infinity();  ///< of a row that sees nothing
  Precision precision;

  bool operator==(const Conventions&) const = default;

  bool has_usual_lse() const;
  /// The kernel's form of an lse that is a natural logarithm.
  double own_lse(double lse) const {
    return std::isinf(lse) && lse < 0 ? empty_lse : lse / std::log(lse_base);
  }
};

/// One for each flag and Python keyword.
const std::vector<Option<Conventions>>& declarations();

/// Takes the declarations out of the settings. Throws BadInput.
Conventions take_conventions(Settings& given);

/// Those that are not at their defaults.
Settings to_settings(const Conventions& conventions);

}  // namespace attnlab::conformance
