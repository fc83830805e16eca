#pragma once

#include <functional>

#include "check/conventions.h"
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

/// Of a failure, from the mildest.
enum class Severity {
  slight,      ///< a number is off by less than a tenth of its row's largest
  gross,       ///< by more
  broke_rule,  ///< no number is to blame: it crashed, raised or wrote where it must not
  not_finite,
};

/// What a case showed of the things that a subject may leave out or refuse.
struct Exercised {
  bool lse = false;
  bool fork = false;
  bool rollback = false;
  std::string refusal;  ///< of a fork or a rollback
};

struct Judgement {
  Verdict verdict = Verdict::pass;
  std::string message;               ///< one line; empty on a pass
  double error_ratio = 0;            ///< the largest error, divided by the strict bound
  std::optional<Discrepancy> worst;  ///< where a number is outside its bound
  bool hung = false;
  bool undecided = false;  ///< skipped, since its bound is too wide to tell right from garbage
  std::string traceback;   ///< of an exception in a user's Python code
  Exercised exercised;
  RequestId request = 0;  ///< in a cache script, the one whose result is to blame

  bool fails(bool strict) const {
    return verdict == Verdict::wrong || (strict && verdict == Verdict::imprecise);
  }
  Severity severity() const;
  /// Skipped by the subject's own choice.
  bool is_refusal() const;
};

/// Whether a failure on a changed case may be taken for the same fault, and no milder.
bool is_same_fault(const Judgement& first, const Judgement& later);

/// The type and line of the exception that a judgement with a traceback reports.
std::string place_of_exception(const Judgement& judgement);

/// With lse in the kernel's base, and its own value for empty rows.
Expected in_own_form(Expected expected, const Conventions& conventions);

/// Asks for the lenient bound only if the strict one is missed.
Judgement judge(const std::function<Expected(Tolerance)>& expect_with, const Output& output);

/// Turns what a subject throws into a verdict.
Judgement catching(const std::function<Judgement()>& attempt);

}  // namespace attnlab::conformance
