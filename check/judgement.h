#pragma once

#include <functional>

#include "core/run/staged_step.h"
#include "reference/expected.h"

namespace attnlab::conformance {

enum class Verdict {
  pass,
  imprecise,  ///< only within the lenient bound, or a second run gave different bits
  wrong,
  skipped,
};

const char* name_of(Verdict verdict);

struct Judgement {
  Verdict verdict = Verdict::pass;
  std::string message;               ///< one line; empty on a pass
  double error_ratio = 0;            ///< the largest error, divided by the strict bound
  std::optional<Discrepancy> worst;  ///< where a number is outside its bound
  bool hung = false;

  bool fails(bool strict) const {
    return verdict == Verdict::wrong || (strict && verdict == Verdict::imprecise);
  }
};

/// Asks for the lenient bound only if the strict one is missed.
Judgement judge(const std::function<Expected(Tolerance)>& expect_with, const Output& output);

/// Turns what a subject throws into a verdict.
Judgement catching(const std::function<Judgement()>& attempt);

}  // namespace attnlab::conformance
