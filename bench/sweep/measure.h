// Runs one point. The output of each step is verified after its first call, and again after the
// last timed one.
#pragma once

#include "bench/sweep/memo.h"

namespace attnlab {

inline constexpr int max_repeats = 10'000;

struct MeasureOptions {
  int64_t seed = 0;
  Verify verify = Verify::sample;
  bool strict = false;           ///< hold even a user's kernel to the strict bound
  std::optional<int> repeats;    ///< by default, as many as fit in about half a second; 0: untimed
  bool verified_before = false;  ///< trust each step's first output

  Allowance allowance_for(const Kernel& kernel) const {
    const bool is_strict = strict || needs_strict_bound(kernel.info().origin);
    return {is_strict ? Tolerance::strict : Tolerance::lenient,
            {.tensor_cores = kernel.may_use_tensor_cores()}};
  }
};

/// Of a run that threw.
inline Status status_for(Blame blame) {
  return blame == Blame::kernel ? Status::wrong : Status::skipped;
}

struct PhaseResult {
  Phase phase = Phase::prefill;
  Status status = Status::ok;
  std::string reason;
  std::vector<std::string> variants;
  Verification verification;
  Effort effort;
  int64_t workspace_bytes = 0;  ///< the largest of any step
  std::vector<double> seconds;  ///< the whole phase, once for each repeat; empty unless timed
  std::optional<double> plan_seconds;  ///< the host's, for all steps of a timed prefill or decode
  std::optional<Counters> counters;    ///< on the emulator
};

/// One result for each of phases_of(point). What the kernel, the cache or the memory cannot take
/// is skipped, and a kernel that faults is wrong. `memo` may be shared by calls with one kernel
/// for each name.
std::vector<PhaseResult> measure(const Kernel& kernel, Point point, const MeasureOptions& options,
                                 Memo& memo);
std::vector<PhaseResult> measure(const Kernel& kernel, const Point& point,
                                 const MeasureOptions& options);

/// The results of a point that did not run.
std::vector<PhaseResult> unmeasured(const Point& point, Status status, const std::string& reason);

}  // namespace attnlab
