// What one run of a point leaves for the next, so that rounds and rivals repeat no work of the
// host.
#pragma once

#include "bench/sweep/verdict_cache.h"

namespace attnlab {

/// It must not outlive the devices that it was used with.
struct Memo {
  VerdictCache verdicts;

  /// The rest is forgotten when another workload begins.
  std::string workload;
  KnownAnswers answers;
  /// On a GPU, by point: a copy of its cache with the context filled in.
  std::map<std::string, Memory> contexts;

  void begin(std::string next_workload) {
    if (next_workload == workload) return;
    workload = std::move(next_workload);
    answers = {};
    contexts.clear();
  }
};

}  // namespace attnlab
