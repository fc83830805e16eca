#pragma once

#include "core/run/staged_step.h"

namespace attnlab {

/// Seconds, one entry for each repeat.
struct StepTimes {
  std::vector<double> append;
  std::vector<double> attend;
};

struct TimingOptions {
  int repeats = 1;
  bool cold = false;  ///< empty the last-level cache before each repeat
  std::function<void()> before_repeat = [] {};
};

/// Runs append and attend again and again under Google Benchmark, on the device's own clock. The
/// results are poisoned before each repeat, so what they hold afterwards is the last one's work.
StepTimes time_step(Device& device, StagedStep& step, const TimingOptions& options);

/// The host's seconds for a plan of a problem that has been planned before, so that a kernel's
/// first use, which may load or compile code, does not count: the median of a few. No plan of the
/// kernel may be alive.
double time_planning(const Kernel& kernel, const Problem& problem);

}  // namespace attnlab
