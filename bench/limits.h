#pragma once

#include "scenarios/point.h"

namespace attnlab {

struct Limits {
  double flops = 0;  ///< per second
  double bytes = 0;  ///< read from memory per second
};

/// The ceilings of a point's device, dtype, threads and tuning, each measured on first use.
class MachineLimits {
 public:
  Limits of(const Point& point, DeviceKind device);

 private:
  std::map<std::tuple<DeviceKind, int, DType, Tuning>, double> flops_;
  std::map<std::pair<DeviceKind, int>, double> bytes_;
};

}  // namespace attnlab
