// One fault fails many cases. This chooses those that are shrunk and shown.
#pragma once

#include "check/report.h"
#include "check/suite/suite.h"

namespace attnlab::conformance {

struct FailedEntry {
  size_t result = 0;  ///< its index in the report
  SuiteEntry entry;
};

/// Diagnoses the first failure of each severity in each group, the worst first, for `seconds` in
/// all. A diagnosis goes into the report unless it is like an earlier one.
void explain(Subject& subject, const Scope& scope, std::vector<FailedEntry> failed, double seconds,
             Report& report);

/// If there is no diagnosis, the worst failure gets one that says only what happened.
void show_worst_if_unexplained(std::vector<FailedEntry> failed, Report& report);

}  // namespace attnlab::conformance
