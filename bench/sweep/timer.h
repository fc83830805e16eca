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
};

/// Runs append and attend again and again under Google Benchmark, on the device's own clock.
StepTimes time_step(Device& device, StagedStep& step, const TimingOptions& options);

double median(std::vector<double> values);

/// The median distance from the median, relative to it.
double relative_spread(const std::vector<double>& values);

}  // namespace attnlab
