#pragma once

#include "check/subject.h"
#include "check/suite/trial.h"

namespace attnlab::conformance {

/// Runs a case and judges it. Unless it is wrong already, a second run of the kind that `twin`
/// names must give the same bits. Other bits are wrong under Twin::alone, and otherwise imprecise.
Judgement attempt(Subject& subject, const Case& item, const RunOptions& run, Twin twin);

inline Judgement attempt(Subject& subject, const Trial& trial) {
  return attempt(subject, make_case(trial), trial.run, trial.twin);
}

/// One of a case's sequences as a case of its own.
Case sequence_alone(const Case& item, RequestId request);

}  // namespace attnlab::conformance
