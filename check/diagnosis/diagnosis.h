#pragma once

#include "check/suite/scope.h"
#include "core/support/deadline.h"

namespace attnlab::conformance {

struct Diagnosis {
  std::string summary;  ///< one line: what happened, and the cause where that is known
  std::string details;  ///< whole lines: the smallest case, what it needs, a drawing
  /// The same for failures that look like one fault.
  std::string kind;
  /// The smallest case, with its results, if the failure is one of attend, and how it was run.
  std::optional<Case> item;
  RunOptions run;
};

/// Shrinks a failed trial until the deadline at most, and explains it.
Diagnosis diagnose(Subject& subject, const Scope& scope, const Trial& trial,
                   const Judgement& failure, const Deadline& deadline);

/// The same for a cache script.
Diagnosis diagnose(Subject& subject, const Script& script, const Judgement& failure,
                   const Deadline& deadline);

}  // namespace attnlab::conformance
