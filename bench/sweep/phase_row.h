// The row for one phase of a point.
#pragma once

#include <chrono>
#include "bench/results/row.h"
#include "bench/sweep/measure.h"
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

/// Where and how a row was made.
struct Provenance {
  DeviceInfo device;
  int64_t seed = 0;
};

/// Only the cells that make up its key.
Row row_heading(const Settings& axes, Phase phase);

/// Sets the cells that the rows of sweeps and of replays have in common.
void add_outcome(Row& row, Status status, const std::string& reason,
                 const Verification& verification, const Provenance& provenance);

/// `limits` are needed only if the result has times.
Row make_row(const Point& point, const PhaseResult& result, const Provenance& provenance,
             const Limits& limits);

}  // namespace attnlab
