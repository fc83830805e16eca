#include "bench/report/serving_section.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "serving/replay/replay_row.h"

namespace attnlab {
namespace {

/// 0 for the trace's own.
double rate_of(const Row& row) { return std::fmax(0, number(row, "rate")); }

/// Each row's setting but for its rate, if that makes a few lines. Otherwise empty.
std::vector<std::string> curve_names(std::span<const Row> rows) {
  std::vector<Row> settings(rows.begin(), rows.end());
  for (Row& setting : settings) setting.erase("rate");
  std::vector<std::string> names = replay_labels(settings);
  const size_t curves = std::set(names.begin(), names.end()).size();
  if (curves == rows.size() || curves > max_lines) names.clear();
  return names;
}

/// `rows` are in the order of their rates.
Chart latency_chart(std::span<const Row> rows, std::span<const std::string> labels,
                    const std::string& latency, const std::string& title) {
  const std::vector<std::string> curves = curve_names(rows);
  Chart chart{curves.empty() ? ChartKind::dots : ChartKind::lines,
              title,
              {"generated tokens/s"},
              {"p99 (ms)", true}};
  for (size_t index = 0; index < rows.size(); ++index) {
    const Row& row = rows[index];
    if (number(row, latency + "_p99_ms") == 0) continue;
    const bool has_curve = !curves.empty() && !curves[index].empty();
    chart.series_named(has_curve ? curves[index] : cell(row, "policy"))
        .dots.push_back(
            {number(row, "tokens_per_s"), number(row, latency + "_p99_ms"),
             fmt::format("{} (p50 {} ms)", labels[index], cell(row, latency + "_p50_ms"))});
  }
  return chart;
}

/// The best setting for each aim, among replays of one load.
std::vector<std::string> best_settings(std::span<const Row> rows) {
  const std::vector<std::string> labels = replay_labels(rows);
  const auto best = [&](const char* column, double sign, const char* unit) -> std::string {
    const auto winner = std::ranges::min_element(rows, {}, [&](const Row& row) {
      return cell(row, column).empty() ? HUGE_VAL : sign * number(row, column);
    });
    if (cell(*winner, column).empty()) return "-";
    const std::string& label = labels[winner - rows.begin()];
    return fmt::format("{}{}{} {}", label, label.empty() ? "" : ": ", cell(*winner, column), unit);
  };
  return {cell(rows[0], "trace"), rate_of(rows[0]) > 0 ? cell(rows[0], "rate") : "as traced",
          best("tokens_per_s", -1, "tokens/s"), best("ttft_p99_ms", 1, "ms"),
          best("tbt_p99_ms", 1, "ms")};
}

}  // namespace

Section serving_section(std::span<const Row> replays) {
  if (replays.empty()) return {};
  std::map<std::string, std::vector<Row>> by_trace;
  std::set<std::string> time_models;
  for (const Row& row : replays) {
    if (cell(row, "status") != "ok" || number(row, "tokens_per_s") == 0) continue;
    by_trace[cell(row, "trace")].push_back(row);
    time_models.insert(cell(row, "time_model"));
  }
  Section section{"serving", "Latency against throughput", "No replay has times."};
  if (by_trace.empty()) return section;
  section.note = fmt::format("Lower and further right is better. What the times cover: {}.",
                             join(std::vector(time_models.begin(), time_models.end()), "; or "));
  section.table = {{"trace", "requests/s", "most tokens", "soonest first token (p99)",
                    "shortest gap between tokens (p99)"}};
  for (auto& [trace, rows] : by_trace) {
    std::ranges::stable_sort(rows, {}, rate_of);
    const std::vector<std::string> labels = replay_labels(rows);
    for (auto first = rows.begin(); first != rows.end();) {
      const auto end = std::ranges::upper_bound(rows, rate_of(*first), {}, rate_of);
      section.table.push_back(best_settings({first, end}));
      first = end;
    }
    section.charts.push_back(
        latency_chart(rows, labels, "ttft", "time to the first token: " + trace));
    section.charts.push_back(latency_chart(rows, labels, "tbt", "time between tokens: " + trace));
  }
  return section;
}

}  // namespace attnlab
