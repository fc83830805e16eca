#pragma once

#include <optional>

#include "emulator/probe/forms.h"

namespace attnlab::probe {

struct Comparison {
  /// Threads whose results are not the same, and those among them outside the tolerance.
  int inexact = 0, different = 0;
  /// The first thread outside the tolerance, or failing that, the first inexact one.
  std::optional<int> example;

  const char* verdict() const;
};

/// Any NaN equals any other: PTX leaves most payloads unspecified.
Comparison compare(const Form& form, const Results& expected, const Results& actual);

}  // namespace attnlab::probe
