// The planted faults as subjects, and the suite on them.
#pragma once

#include "bench/worker/isolated_subject.h"
#include "check/check.h"
#include "tests/faults/faulty_cache.h"

namespace attnlab::conformance {

/// Throws Unsupported for a CUDA kernel in a build without CUDA.
inline std::unique_ptr<Subject> subject_with(const Planted& each) {
  if (each.home == Home::cache) return make_cache_subject(each.fault, each.name);
  const Path plugin = each.home == Home::cuda ? FAULTY_BARRIERS : FAULTY_KERNELS;
  if (plugin.empty()) throw Unsupported("this build has no CUDA");
  return std::make_unique<IsolatedSubject>(
      WorkerOptions{.program = ATTNLAB_PROGRAM,
                    .plugin = plugin,
                    .timeout_seconds = each.fault == Fault::hang ? 3.0 : 120.0},
      KernelChoice{each.name});
}

/// The same for every subject, since the suite must not know which fault it faces.
inline Report check_blindly(Subject& subject) {
  return check(subject, {.scope = {.subject = subject.abilities(), .poison = Filler::nan},
                         .stop_at_failure = true,
                         .diagnosis_seconds = 600});
}

}  // namespace attnlab::conformance
