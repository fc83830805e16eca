#pragma once

#include "bench/gate/document.h"

namespace attnlab {

/// What `compare` and `gate` found.
struct GateOutcome {
  Document document;
  int64_t judged = 0;  ///< rows that both sides ran
  int64_t failures = 0;
  int64_t skipped = 0;
  int64_t inconclusive = 0;
};

}  // namespace attnlab
