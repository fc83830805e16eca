#pragma once

#include "check/diagnosis/diagnosis.h"

namespace attnlab::conformance {

struct CheckResult {
  std::string group;
  std::string name;
  std::string description;
  Judgement judgement;
  double seconds = 0;
  /// Set for the first failure of each kind, and for any dump, right or wrong.
  std::optional<Diagnosis> diagnosis;
  std::string replay;  ///< a command; filled in by whoever saves the case
};

struct Report {
  std::string subject;
  bool strict = false;  ///< imprecise results fail
  std::vector<CheckResult> results;
  std::vector<std::string> notes;  ///< such as what was left out

  int64_t count(Verdict verdict) const;
  int64_t failures() const;
  int64_t checked() const { return std::ssize(results) - count(Verdict::skipped); }
  bool ran_out_of_memory() const;
  bool ok() const { return failures() == 0 && checked() > 0 && !ran_out_of_memory(); }
};

/// A table by group, the diagnoses, and a last line with the verdict.
std::string format_text(const Report& report);
std::string format_json(const Report& report);
std::string format_junit(const Report& report);

}  // namespace attnlab::conformance
