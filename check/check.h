// The conformance suite, run and diagnosed. The command, the tests and Python all come through
// here.
#pragma once

#include "check/progress.h"
#include "check/report.h"
#include "check/suite/suite.h"

namespace attnlab::conformance {

struct CheckOptions {
  Scope scope;
  bool strict = false;
  /// Groups, or cases by name. Empty: all.
  std::vector<std::string> only;
  bool stop_at_failure = false;
  /// No case starts after this many seconds.
  std::optional<double> time_limit;
  FailurePolicy policy;
  /// Features that the user named, and that are a gap if the subject turns out to lack them.
  Features named = 0;
  /// Draws random problems for this long, in place of the suite, and stops at a failure.
  std::optional<double> fuzz_seconds;
  /// The total time for shrinking. With none, the worst failure is shown as it is.
  double diagnosis_seconds = 20;
  OnProgress on_progress;
  /// Runs nothing, and reports every case as passed: for its names, and the gaps of its design.
  bool only_lists = false;
  /// Asked at the end, for gaps that only the caller can know of.
  std::function<std::vector<Gap>()> further_gaps;
  /// Asked after each case, and while an exception of an unknown kind is being handled. If it is
  /// true, the check ends with a report of what it has.
  std::function<bool()> is_interrupted;
};

/// Throws BadInput for options that are wrong, and Unsupported if the subject lacks what they ask.
Report check(Subject& subject, CheckOptions options);

/// Judges one entry, and fills in a result's judgement and perhaps its diagnosis. It leaves the
/// entry in the form that got that judgement.
using JudgeEntry = std::function<void(SuiteEntry&, CheckResult&)>;

/// The same limits, progress and gaps for entries that need no subject, such as masks.
Report check_entries(const Suite& suite, const CheckOptions& options,
                     const JudgeEntry& judge_entry);

}  // namespace attnlab::conformance
