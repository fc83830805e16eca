// The section on replays.
#include <algorithm>
#include <cmath>
#include <set>

#include "bench/report/section.h"

namespace attnlab {
namespace {

/// 0 for the trace's own.
double rate_of(const Row* row) { return (*row)[column::rate]; }

/// Each row's setting but for its rate, if that makes a few lines. Otherwise empty.
std::vector<std::string> curve_names(const RowList& rows) {
  std::vector<std::string> names = labels_of(rows, of_replay, {&column::rate.name, 1});
  const size_t curves = std::set(names.begin(), names.end()).size();
  if (curves == rows.size() || curves > max_lines) names.clear();
  return names;
}

/// `rows` are in the order of their rates.
Chart latency_chart(const RowList& rows, std::span<const std::string> labels,
                    const Column<double>& p50, const Column<double>& p99,
                    const std::string& title) {
  const std::vector<std::string> curves = curve_names(rows);
  Chart chart{curves.empty() ? ChartKind::dots : ChartKind::lines,
              title,
              {"generated tokens/s"},
              {"p99 (ms)", true}};
  for (size_t index = 0; index < rows.size(); ++index) {
    const Row& row = *rows[index];
    if (row[p99] == 0) continue;
    const bool has_curve = !curves.empty() && !curves[index].empty();
    chart.series_named(has_curve ? curves[index] : row[column::policy])
        .dots.push_back({row[column::generated_per_s], row[p99],
                         fmt::format("{} (p50 {} ms)", labels[index], row.text(p50))});
  }
  return chart;
}

/// The best setting for each aim, among replays of one load.
std::vector<std::string> best_settings(const RowList& rows) {
  const std::vector<std::string> labels = labels_of(rows, of_replay);
  const auto best = [&](const Column<double>& figure, double sign,
                        const char* unit) -> std::string {
    const auto winner = std::ranges::min_element(rows, {}, [&](const Row* row) {
      return row->has(figure) ? sign * (*row)[figure] : HUGE_VAL;
    });
    if (!(*winner)->has(figure)) return "-";
    const std::string& label = labels[winner - rows.begin()];
    return fmt::format("{}{}{} {}", label, label.empty() ? "" : ": ", (*winner)->text(figure),
                       unit);
  };
  return {rows[0]->text(column::trace),
          rate_of(rows[0]) > 0 ? rows[0]->text(column::rate) : "as traced",
          best(column::generated_per_s, -1, "tokens/s"), best(column::ttft_p99_ms, 1, "ms"),
          best(column::tbt_p99_ms, 1, "ms")};
}

}  // namespace

Section serving_section(const RowList& replays) {
  if (replays.empty()) return {};
  std::map<std::string, RowList> by_trace;
  std::set<std::string> time_models;
  for (const Row* each : replays) {
    const Row& row = *each;
    if (row[column::status] != Status::ok || row[column::generated_per_s] == 0) continue;
    by_trace[row[column::trace]].push_back(each);
    time_models.insert(row[column::time_model]);
  }
  Section section{"serving", "Latency against throughput", "No replay has times."};
  if (by_trace.empty()) return section;
  section.note = fmt::format("Lower and further right is better. What the times cover: {}.",
                             join(std::vector(time_models.begin(), time_models.end()), "; or "));
  section.table = {{"trace", "requests/s", "most tokens", "soonest first token (p99)",
                    "shortest gap between tokens (p99)"}};
  for (auto& [trace, rows] : by_trace) {
    std::ranges::stable_sort(rows, {}, rate_of);
    const std::vector<std::string> labels = labels_of(rows, of_replay);
    for (auto first = rows.begin(); first != rows.end();) {
      const auto end = std::ranges::upper_bound(rows, rate_of(*first), {}, rate_of);
      section.table.push_back(best_settings({first, end}));
      first = end;
    }
    section.charts.push_back(latency_chart(rows, labels, column::ttft_p50_ms, column::ttft_p99_ms,
                                           "time to the first token: " + trace));
    section.charts.push_back(latency_chart(rows, labels, column::tbt_p50_ms, column::tbt_p99_ms,
                                           "time between tokens: " + trace));
  }
  return section;
}

}  // namespace attnlab
