#pragma once

#include <chrono>

#include "bench/sweep/workload.h"

namespace attnlab {

struct Limits {
  double flops = 0;  ///< per second
  double bytes = 0;  ///< read from memory per second
};

/// The ceilings of a point's device, dtype, threads and tuning, each measured on first use.
class MachineLimits {
 public:
  /// A CPU's bandwidth, which its neighbours share, is measured anew for a decode once it is stale.
  Limits of(const Point& point, Phase phase, DeviceKind device);

 private:
  using Clock = std::chrono::steady_clock;

  struct Bandwidth {
    double bytes = 0;
    Clock::time_point measured;
  };

  std::map<std::tuple<DeviceKind, int, DType, Tuning>, double> flops_;
  std::map<std::pair<DeviceKind, int>, Bandwidth> bandwidths_;
};

}  // namespace attnlab
