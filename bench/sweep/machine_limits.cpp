#include "bench/sweep/machine_limits.h"

#include <algorithm>

#include "bench/contest/estimate.h"
#include "core/support/host.h"
#include "core/support/parallel_for.h"

namespace attnlab {
namespace {

/// How many times the measured limit an honest kernel might reach.
double believable_share(const Point& point, Phase phase, DeviceKind device) {
  constexpr double with_better_instructions = 5;
  constexpr double with_a_matrix_unit = 20;
  if (device != DeviceKind::cpu)
    return point.layer.dtype == DType::f32 ? with_a_matrix_unit : with_better_instructions;
  const bool may_use_matrix_unit =
      phase == Phase::prefill && point.layer.dtype != DType::f32 && has_matrix_unit();
  // A library starts threads of its own, however few the point asks for.
  const double more_threads = std::max(1.0, 1.0 * hardware_threads() / point.run.kernel.threads);
  return more_threads * (may_use_matrix_unit ? with_a_matrix_unit : with_better_instructions);
}

}  // namespace

double share_of(const Limits& limits, Phase phase, const Effort& effort, double seconds) {
  // Prefill finds its keys in the processor's caches, so memory is not its limit.
  const double memory_seconds = phase == Phase::prefill ? 0 : effort.kv_bytes / limits.bytes;
  return std::max(effort.flops / limits.flops, memory_seconds) / seconds;
}

Limits MachineLimits::of(const Point& point, Phase phase, DeviceKind device) {
  KernelOptions options = point.run.kernel;
  // Another kernel's tuning options mean nothing to the measurement.
  if (point.kernel.name != "cpu") options.tuning.clear();
  const bool is_cpu = device == DeviceKind::cpu;
  Ceiling& flops = flops_[{device, options.threads, point.layer.dtype, options.tuning}];
  if (flops.is_due || (is_cpu && options.threads > 1 && flops.is_stale()))
    flops = {std::max(flops.rate, measure_flops_(device, point.layer.dtype, options)), Clock::now(),
             false};

  Ceiling& bandwidth = bandwidths_[{device, options.threads}];
  if (bandwidth.is_due || (is_cpu && phase == Phase::decode && bandwidth.is_stale()))
    bandwidth = {measure_peak_bandwidth(device, options.threads), Clock::now(), false};
  return {flops.rate, bandwidth.rate};
}

void MachineLimits::reject_if_too_fast(const Point& point, DeviceKind device, PhaseResult& result) {
  // An append may write to the processor's caches alone, whose speed is not measured.
  if (result.seconds.empty() || result.phase == Phase::append) return;
  const double seconds = median(result.seconds);
  const auto share = [&] {
    return share_of(of(point, result.phase, device), result.phase, result.effort, seconds);
  };
  const double believable = believable_share(point, result.phase, device);
  // The peak is that of the `cpu` kernel's own instructions.
  const bool cannot_pass_it = point.kernel.name == "cpu" && result.phase == Phase::prefill;
  if (share() <= (cannot_pass_it ? 1 : believable)) return;
  // The limits may have been measured at a busy moment.
  bandwidths_.clear();
  for (auto& entry : flops_) entry.second.is_due = true;
  if (share() <= believable) return;

  result.status = Status::skipped;
  result.reason = fmt::format(
      "too fast to believe: the results are right, but {:.1f} us is {:.0f}% of the {}'s limit, so "
      "the work was done before the timed call, after it, or on another device",
      seconds * 1e6, 100 * share(), to_text(point.kernel.device));
  result.seconds.clear();
}

}  // namespace attnlab
