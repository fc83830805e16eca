#include "bench/sweep/phase_row.h"
#include <cmath>
#include "bench/contest/estimate.h"
#include "bench/results/build_info.h"

namespace attnlab {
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

void set_speed(Row& row, const Point& point, double seconds, const std::vector<double>& repeats) {
  const Phase phase = row[column::phase].value();
  const Effort effort{.flops = row.number(column::flops), .kv_bytes = row.number(column::kv_bytes)};
  row.set(column::time_us, seconds * 1e6);
  row.set(column::noise_pct, 100 * relative_spread(repeats));
  row.set(column::repeats, std::ssize(repeats));
  row.set(column::tokens_per_s, tokens_in(point, phase) / seconds);
  row.set(column::gflops, effort.flops / seconds / 1e9);
  row.set(column::gb_per_s, effort.kv_bytes / seconds / 1e9);
  if (!row.has(column::peak_gflops)) return;
  const Limits limits{1e9 * row[column::peak_gflops], 1e9 * row[column::peak_gb_per_s]};
  row.set(column::pct_of_limit, 100 * share_of(limits, phase, effort, seconds));
}

Row make_row(const Point& point, const PhaseResult& result, const Provenance& provenance,
             const std::optional<Limits>& limits) {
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
  if (limits) {
    row.set(column::peak_gflops, limits->flops / 1e9);
    row.set(column::peak_gb_per_s, limits->bytes / 1e9);
  }
  if (!result.seconds.empty()) {
    set_speed(row, point, median(result.seconds), result.seconds);
    if (result.plan_seconds) row.set(column::plan_us, *result.plan_seconds * 1e6);
  }
  if (const auto& counters = result.counters) {
    for (const CounterField& each : counter_fields) {
      row.set(column::counter(each.field), static_cast<int64_t>((*counters).*each.field));
    }
  }
  return row;
}

}  // namespace attnlab
