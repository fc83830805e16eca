#include "bench/sweep/limits.h"

#include "kernels/registry.h"

namespace attnlab {

Limits MachineLimits::of(const Point& point, Phase phase, DeviceKind device) {
  KernelOptions options = point.run.kernel;
  // Another kernel's tuning options mean nothing to the measurement.
  if (point.kernel.name != "cpu") options.tuning.clear();
  double& flops = flops_[{device, options.threads, point.layer.dtype, options.tuning}];
  if (flops == 0) flops = measure_peak_flops(device, point.layer.dtype, options);

  Bandwidth& bandwidth = bandwidths_[{device, options.threads}];
  const bool stale = device == DeviceKind::cpu && phase == Phase::decode &&
                     Clock::now() - bandwidth.measured > std::chrono::seconds(1);
  if (bandwidth.bytes == 0 || stale) {
    bandwidth = {measure_peak_bandwidth(device, options.threads), Clock::now()};
  }
  return {flops, bandwidth.bytes};
}

}  // namespace attnlab
