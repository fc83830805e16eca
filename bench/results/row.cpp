#include "bench/results/row.h"

#include <array>
#include <charconv>
#include <cmath>

#include "bench/results/build_info.h"
#include "bench/sweep/timer.h"
#include "core/formats/csv.h"

namespace attnlab {
namespace {

std::vector<std::string> make_columns() {
  std::vector<std::string> columns{"schema", "phase"};
  for (const Axis& axis : axes()) columns.push_back(axis.name);
  columns.insert(columns.end(), {"status", "error_ratio", "quantization_error_pct", "rows_checked",
                                 "time_us", "noise_pct", "repeats", "tokens_per_s", "gflops",
                                 "gb_per_s", "pct_of_limit", "peak_gflops", "peak_gb_per_s",
                                 "flops", "kv_bytes", "cache_bytes", "workspace_bytes"});
  for (const CounterField& counter : counter_fields) columns.emplace_back(counter.name);
  columns.insert(columns.end(), {"variant", "hardware", "toolchain", "commit", "seed", "sweep_id",
                                 "shard", "shard_rows", "reason"});
  return columns;
}

std::string figure(double value) { return fmt::format("{:.6g}", value); }

void add_speed(Row& row, const Point& point, const PhaseResult& result, const Limits& limits) {
  const double seconds = median(result.seconds);
  const double tokens = static_cast<double>(point.batch * positions_of(point, result.phase).q_len);
  const double flops = result.effort.flops / seconds;
  const double bytes = result.effort.kv_bytes / seconds;
  // Prefill finds its keys in the processor's caches, so memory is not its limit.
  const double memory_share = result.phase == Phase::prefill ? 0 : bytes / limits.bytes;
  row["time_us"] = fmt::format("{:.3f}", seconds * 1e6);
  row["noise_pct"] = fmt::format("{:.2f}", 100 * relative_spread(result.seconds));
  row["repeats"] = std::to_string(result.seconds.size());
  row["tokens_per_s"] = fmt::format("{:.1f}", tokens / seconds);
  row["gflops"] = figure(flops / 1e9);
  row["gb_per_s"] = figure(bytes / 1e9);
  row["pct_of_limit"] = fmt::format("{:.4g}", 100 * std::max(flops / limits.flops, memory_share));
  row["peak_gflops"] = figure(limits.flops / 1e9);
  row["peak_gb_per_s"] = figure(limits.bytes / 1e9);
}

}  // namespace

const std::vector<std::string>& result_columns() {
  static const std::vector<std::string> columns = make_columns();
  return columns;
}

Row row_heading(const Point& point, Phase phase) {
  Row row = to_settings(point);
  row["phase"] = name_of(phase);
  return row;
}

Row make_row(const Point& point, const PhaseResult& result, const Provenance& provenance,
             const Limits& limits) {
  Row row = row_heading(point, result.phase);
  row["schema"] = to_text(results_schema);
  row["status"] = std::array{"ok", "wrong", "skipped"}[static_cast<size_t>(result.status)];
  row["reason"] = one_line(result.reason);
  row["variant"] = one_line(result.phase == Phase::append && result.status != Status::skipped
                                ? "append"
                                : join(result.variants, " + "));
  row["hardware"] = provenance.device.hardware;
  row["toolchain"] = provenance.device.toolchain;
  row["commit"] = build_commit;
  row["seed"] = to_text(provenance.seed);
  row["cache_bytes"] = to_text(cache_for(point).bytes);
  row["rows_checked"] = to_text(result.verification.rows_checked);
  if (result.verification.rows_checked == 0) return row;

  row["error_ratio"] = fmt::format("{:.4g}", result.verification.error_ratio);
  if (const Verification& checked = result.verification; checked.exact_squares > 0) {
    row["quantization_error_pct"] = fmt::format(
        "{:.4g}", 100 * std::sqrt(checked.quantization_squares / checked.exact_squares));
  }
  row["flops"] = fmt::format("{:.0f}", result.effort.flops);
  row["kv_bytes"] = fmt::format("{:.0f}", result.effort.kv_bytes);
  row["workspace_bytes"] = to_text(result.workspace_bytes);
  if (!result.seconds.empty()) add_speed(row, point, result, limits);
  if (const auto& counters = result.counters) {
    for (const CounterField& each : counter_fields)
      row[each.name] = std::to_string((*counters).*each.field);
  }
  return row;
}

std::string row_key(const Row& row) {
  std::string key = cell(row, "phase");
  for (const Axis& axis : axes()) extend_key(key, cell(row, axis.name));
  return key;
}

std::string format_row(const Row& row, std::span<const std::string> columns) {
  CsvRecord record;
  for (const std::string& column : columns) record.push_back(cell(row, column));
  return format_csv(record);
}

void extend_key(std::string& key, const std::string& value) {
  key += '\0';
  double real = 0;
  const char* const end = value.data() + value.size();
  // A spreadsheet drops the last digits of a scale.
  const bool is_real = value.size() > 7 && value.find('.') != std::string::npos &&
                       std::from_chars(value.data(), end, real).ptr == end;
  key += is_real ? figure(real) : value;
}

std::optional<double> number_in(const std::string& cell) {
  if (cell.empty()) return std::nullopt;
  return std::strtod(cell.c_str(), nullptr);
}

double number(const Row& row, const std::string& column) {
  return number_in(cell(row, column)).value_or(0);
}

const std::string& cell(const Row& row, const std::string& column) {
  static const std::string empty;
  const auto found = row.find(column);
  return found == row.end() ? empty : found->second;
}

}  // namespace attnlab
