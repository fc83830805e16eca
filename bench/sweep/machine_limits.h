// The most that a machine can do, and times that are too short to be its work.
#pragma once

#include <chrono>

#include "bench/sweep/measure.h"
#include "kernels/registry.h"

namespace attnlab {

struct Limits {
  double flops = 0;  ///< per second
  double bytes = 0;  ///< read from memory per second
};

/// Of whichever limit it comes closer to.
double share_of(const Limits& limits, Phase phase, const Effort& effort, double seconds);

/// The ceilings of a point's device, dtype, threads and tuning, each measured on first use.
class MachineLimits {
 public:
  MachineLimits() = default;
  explicit MachineLimits(decltype(&measure_peak_flops) measure) : measure_flops_(measure) {}

  /// A CPU's bandwidth, which its neighbours share, is measured anew for a decode once it is stale.
  /// So is the peak of several threads, which keeps its highest figure: for a while, the host of a
  /// virtual machine may put two of its processors on one core.
  Limits of(const Point& point, Phase phase, DeviceKind device);

  /// Skips a timed result that the device cannot have produced in its time.
  void reject_if_too_fast(const Point& point, DeviceKind device, PhaseResult& result);

 private:
  using Clock = std::chrono::steady_clock;

  struct Ceiling {
    double rate = 0;
    Clock::time_point measured;
    bool is_due = true;

    bool is_stale() const { return Clock::now() - measured > std::chrono::seconds(5); }
  };

  decltype(&measure_peak_flops) measure_flops_ = measure_peak_flops;
  std::map<std::tuple<DeviceKind, int, DType, Tuning>, Ceiling> flops_;
  std::map<std::pair<DeviceKind, int>, Ceiling> bandwidths_;
};

}  // namespace attnlab
