// The conformance suite, run and diagnosed. The command, the tests and Python all come through
// here.
#pragma once

#include "check/report.h"

namespace attnlab::conformance {

struct CheckOptions {
  Scope scope;
  bool strict = false;
  /// Groups, or cases by name. Empty: all.
  std::vector<std::string> only;
  bool stop_at_failure = false;
  /// Draws random problems for this long, in place of the suite, and stops at a failure.
  std::optional<double> fuzz_seconds;
  /// The total time for shrinking. Once it is spent, failures are listed but not explained.
  double diagnosis_seconds = 20;
  /// Called before each case with its index and their number, which is 0 when fuzzing.
  std::function<void(int64_t, int64_t)> on_progress;
};

/// Throws BadInput for options that are wrong, and Unsupported if the subject lacks what they ask.
Report check(Subject& subject, CheckOptions options);

}  // namespace attnlab::conformance
