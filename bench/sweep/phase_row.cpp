#include "bench/sweep/phase_row.h"
#include <cmath>
#include "bench/results/build_info.h"
#include "bench/sweep/timer.h"
#include "kernels/registry.h"

namespace attnlab {
namespace {

void add_speed(Row& row, const Point& point, const PhaseResult& result, const Limits& limits) {
  const double seconds = median(result.seconds);
  const double tokens = static_cast<double>(point.batch * positions_of(point, result.phase).q_len);
  const double flops = result.effort.flops / seconds;
  const double bytes = result.effort.kv_bytes / seconds;
  // Prefill finds its keys in the processor's caches, so memory is not its limit.
  const double memory_share = result.phase == Phase::prefill ? 0 : bytes / limits.bytes;
  row.set(column::time_us, seconds * 1e6);
  row.set(column::noise_pct, 100 * relative_spread(result.seconds));
  row.set(column::repeats, std::ssize(result.seconds));
  row.set(column::tokens_per_s, tokens / seconds);
  row.set(column::gflops, flops / 1e9);
  row.set(column::gb_per_s, bytes / 1e9);
  row.set(column::pct_of_limit, 100 * std::max(flops / limits.flops, memory_share));
  row.set(column::peak_gflops, limits.flops / 1e9);
  row.set(column::peak_gb_per_s, limits.bytes / 1e9);
}

}  // namespace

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

Row row_heading(const Settings& axes, Phase phase) {
  Row row(axes);
  row.set(column::phase, phase);
  return row;
}

void add_outcome(Row& row, Status status, const std::string& reason,
                 const Verification& verification, const Provenance& provenance) {
  row.set(column::schema, results_schema);
  row.set(column::status, status);
  row.set(column::reason, one_line(reason));
  row.set(column::rows_checked, verification.rows_checked);
  if (verification.rows_checked > 0) row.set(column::error_ratio, verification.error_ratio);
  row.set(column::hardware, provenance.device.hardware);
  row.set(column::toolchain, provenance.device.toolchain);
  row.set(column::commit, build_commit);
  row.set(column::seed, to_text(provenance.seed));
}

Row make_row(const Point& point, const PhaseResult& result, const Provenance& provenance,
             const Limits& limits) {
  const Verification& checked = result.verification;
  const bool appended = result.phase == Phase::append && result.status != Status::skipped;
  Row row = row_heading(to_settings(point), result.phase);
  add_outcome(row, result.status, result.reason, checked, provenance);
  row.set(column::variant, appended ? "append" : one_line(join(result.variants, " + ")));
  row.set(column::cache_bytes, cache_for(point).bytes);
  if (checked.rows_checked == 0) return row;

  if (checked.exact_squares > 0) {
    row.set(column::quantization_error_pct,
            100 * std::sqrt(checked.quantization_squares / checked.exact_squares));
  }
  row.set(column::flops, std::llround(result.effort.flops));
  row.set(column::kv_bytes, std::llround(result.effort.kv_bytes));
  row.set(column::workspace_bytes, result.workspace_bytes);
  if (!result.seconds.empty()) add_speed(row, point, result, limits);
  if (const auto& counters = result.counters) {
    for (const CounterField& each : counter_fields) {
      row.set(column::counter(each.field), static_cast<int64_t>((*counters).*each.field));
    }
  }
  return row;
}

}  // namespace attnlab
