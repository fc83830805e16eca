#include "bench/limits.h"

#include "kernels/registry.h"

namespace attnlab {

Limits MachineLimits::of(const Point& point, DeviceKind device) {
  KernelOptions options = point.run.kernel;
  // Another kernel's tuning options mean nothing to the measurement.
  if (point.kernel.name != "cpu") options.tuning.clear();
  double& flops = flops_[{device, options.threads, point.layer.dtype, options.tuning}];
  double& bytes = bytes_[{device, options.threads}];
  if (flops == 0) flops = measure_peak_flops(device, point.layer.dtype, options);
  if (bytes == 0) bytes = measure_peak_bandwidth(device, options.threads);
  return {flops, bytes};
}

}  // namespace attnlab
