#pragma once

#include "check/suite/scope.h"
#include "core/support/deadline.h"

namespace attnlab::conformance {

struct Shrunk {
  Trial trial;
  Judgement judgement;
  /// What the failure needs: without any one of these, such as "a window", the trial passes.
  std::vector<std::string> needs;
};

/// Takes options away and sizes down for as long as the trial fails in the same way, or until the
/// deadline.
Shrunk shrink(Subject& subject, const Scope& scope, Shrunk failure, const Deadline& deadline);

/// The trial in one step, on a cache that drops no key and holds no poison.
Trial tamed(Trial trial);

}  // namespace attnlab::conformance
