#pragma once

#include "check/diagnosis/diagnosis.h"

namespace attnlab::conformance {

struct CheckResult {
  std::string group;
  std::string name;
  std::string description;
  Judgement judgement;
  std::string choices;  ///< as Subject::choices gives them
  double seconds = 0;
  /// Set for the first failure of each kind, and for any dump, right or wrong.
  std::optional<Diagnosis> diagnosis;
  int rank = 0;        ///< among the diagnoses, with the worst first
  std::string replay;  ///< a command; filled in by whoever saves the case
};

/// Something that was declared or belongs to the level, yet was never judged.
struct Gap {
  std::string name;   ///< such as "window", "head_dim", "max_len" or a group's
  std::string cause;  ///< one word that several gaps may share, such as "refused"
  std::string reason;
  bool allowed = false;

  bool answers_to(std::string_view word) const { return word == name || word == cause; }
};

/// What fails a check besides a wrong result.
struct FailurePolicy {
  bool on_skipped = false;
  bool on_incomplete = false;
  std::vector<std::string> allowed_gaps;  ///< by name or by cause
};

struct Report {
  std::string subject;
  bool strict = false;  ///< imprecise results fail
  std::vector<CheckResult> results;
  std::vector<std::string> notes;  ///< such as what was left out
  std::vector<Gap> gaps;
  std::optional<CodeCoverage> coverage;
  /// Combinations that do not belong to the level, for their cost or for its limit on variants.
  std::vector<std::string> left_out;
  FailurePolicy policy;
  bool interrupted = false;

  /// Sets the policy, and marks the gaps that it allows.
  void apply(const FailurePolicy& given);

  int64_t count(Verdict verdict) const;
  int64_t failures() const;
  int64_t checked() const { return std::ssize(results) - count(Verdict::skipped); }
  bool ran_out_of_memory() const;
  /// It has no gap but those that are allowed.
  bool complete() const;
  bool failed() const;
  bool ok() const { return !failed() && checked() > 0 && !ran_out_of_memory() && !interrupted; }
};

/// A table by group, the diagnoses, and a last line with the verdict.
std::string format_text(const Report& report);
std::string format_json(const Report& report);
std::string format_junit(const Report& report);

}  // namespace attnlab::conformance
