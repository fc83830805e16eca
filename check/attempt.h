#pragma once

#include "check/diagnosis/reading.h"
#include "check/subject.h"
#include "check/suite/trial.h"

namespace attnlab::conformance {

/// Runs a case and judges it. Unless it is wrong already, a second run of the kind that `twin`
/// names must give the same bits. Other bits are wrong under Twin::alone, and otherwise imprecise.
Judgement attempt(Subject& subject, const Case& item, const Reading& right, const RunOptions& run,
                  Twin twin);

Judgement attempt(Subject& subject, const Trial& trial);

/// `item` is the trial's case.
Reading right_reading(const Trial& trial, const Case& item);

/// Nothing if the subject refuses or fails.
std::optional<Output> try_attend(Subject& subject, const Case& item, const RunOptions& run);

/// The verdict on the rows that check/screen.h picks.
Judgement judge_screened(const Case& item, const Output& output, const Reading& right);

/// One of a case's sequences as a case of its own.
Case sequence_alone(const Case& item, RequestId request);

}  // namespace attnlab::conformance
